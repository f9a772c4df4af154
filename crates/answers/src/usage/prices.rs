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
    pub(super) fn all(&self) -> impl Iterator<Item = &Price> {
        [&self.general, &self.borrowed, &self.lost, &self.unqueued].into_iter().flatten()
    }

    /// The prices of an owned, a borrowed, a lost and an unqueued hour of a model or a flavor.
    pub(super) fn of(&self, names: [&str; 2]) -> [Option<&Price>; 4] {
        let general = find(&self.general, names);
        [&self.general, &self.borrowed, &self.lost, &self.unqueued]
            .map(|own| find(own, names).unwrap_or(general.flatten()))
    }
}

/// The price with the longest name that fits, and then the last. Absent if none fits, and empty if it is not known which.
fn find<'a>(prices: &'a [Price], names: [&str; 2]) -> Option<Option<&'a Price>> {
    // A model that is not known could be any of those that have a price of their own.
    if names[0].is_empty() && prices.iter().any(|(name, _)| name.is_some()) {
        return Some(None);
    }
    let fits = |short: &String| names.iter().any(|it| Models::stands_for(short, it));
    let fitting = prices.iter().filter(|(name, _)| name.as_ref().is_none_or(fits));
    fitting.max_by_key(|(name, _)| name.as_ref().map(String::len)).map(Some)
}
