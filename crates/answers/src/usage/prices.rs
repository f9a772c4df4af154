//! What a GPU-hour costs.

use quotum_api::tensor_fusion::Models;

/// The price of a GPU-hour of a model or a flavor. One without a name is for all the rest.
pub type Price = (Option<String>, f64);

#[derive(Clone, Default)]
pub struct Prices {
    /// The prices of owned hours, and of any others that have none of their own.
    pub general: Vec<Price>,
    pub borrowed: Vec<Price>,
    pub lost: Vec<Price>,
    pub unqueued: Vec<Price>,
}

impl Prices {
    /// The lists for owned, borrowed, lost and unqueued hours, each after its option.
    fn lists(&self) -> [(&str, &[Price]); 4] {
        [
            ("--price", &self.general),
            ("--borrowed-price", &self.borrowed),
            ("--lost-price", &self.lost),
            ("--unqueued-price", &self.unqueued),
        ]
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Price> {
        self.lists().into_iter().flat_map(|(_, list)| list)
    }

    /// A message about two different prices for one name, if there are any. Names with the same words are the same.
    pub fn conflict(&self) -> Option<String> {
        self.lists().into_iter().find_map(|(option, list)| {
            let mut pairs = list.iter().flat_map(|a| list.iter().map(move |b| (a, b)));
            let is_within = |a, b| Models::stands_for(name_of(a), name_of(b));
            let (a, b) = pairs.find(|(a, b)| a.1 != b.1 && is_within(a, b) && is_within(b, a))?;
            let name = a.0.as_ref().map_or("all other models".into(), |it| format!("{it:?}"));
            Some(format!("{option} gives two prices for {name}, {} and {}; keep one", a.1, b.1))
        })
    }

    /// A message about two different prices whose names fit a model equally well, if there are any.
    pub(super) fn tie(&self, names: [&str; 2]) -> Option<String> {
        self.lists().into_iter().find_map(|(option, list)| {
            let best = find(list, names)??;
            let other = fitting(list, names).find(|it| length(it) == length(best) && it.1 != best.1)?;
            Some(format!(
                "{option} gives two prices for {model:?}, since {:?} and {:?} fit it and are equally long; add {option} {model}=PRICE",
                name_of(other),
                name_of(best),
                model = names[0],
            ))
        })
    }

    /// The prices of an owned, a borrowed, a lost and an unqueued hour of a model or a flavor.
    pub(super) fn of(&self, names: [&str; 2]) -> [Option<&Price>; 4] {
        let general = find(&self.general, names);
        self.lists().map(|(_, own)| find(own, names).unwrap_or(general.flatten()))
    }
}

/// The price with the longest name that fits. Absent if none fits, and empty if it is not known which.
fn find<'a>(prices: &'a [Price], names: [&str; 2]) -> Option<Option<&'a Price>> {
    // A model that is not known could be any of those that have a price of their own.
    if names[0].is_empty() && prices.iter().any(|(name, _)| name.is_some()) {
        return Some(None);
    }
    fitting(prices, names).max_by_key(|it| length(it)).map(Some)
}

fn fitting<'a>(prices: &'a [Price], names: [&str; 2]) -> impl Iterator<Item = &'a Price> {
    prices.iter().filter(move |price| names.iter().any(|it| Models::stands_for(name_of(price), it)))
}

/// A price's name. That of the price for all the rest is empty, which fits every model.
fn name_of(price: &Price) -> &str {
    price.0.as_deref().unwrap_or_default()
}

fn length(price: &Price) -> usize {
    name_of(price).len()
}
