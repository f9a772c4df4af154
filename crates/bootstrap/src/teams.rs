//! Teams, and their shares of an amount.

use std::cmp::Reverse;
use std::str::FromStr;

/// The names and weights of teams, as in `research=3,prod=5,dev=1`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Teams(Vec<(String, u32)>);

impl FromStr for Teams {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut teams: Vec<(String, u32)> = Vec::new();
        for entry in text.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let team = entry.split_once('=').and_then(|(name, weight)| {
                Some((name.trim(), weight.trim().parse().ok().filter(|it| *it > 0)?))
            });
            let Some((name, weight)) = team.filter(|(name, _)| !name.is_empty()) else {
                return Err(format!("{entry:?} is not NAME=WEIGHT, with a whole weight above 0"));
            };
            if teams.iter().any(|(earlier, _)| earlier == name) {
                return Err(format!("the team {name:?} is named twice"));
            }
            teams.push((name.into(), weight));
        }
        if teams.is_empty() {
            return Err("name at least one team, as in research=3,prod=5".into());
        }
        Ok(Self(teams))
    }
}

impl Teams {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, u32)> {
        self.0.iter().map(|(name, weight)| (name.as_str(), *weight))
    }

    /// Splits `amount` among the teams by weight, in whole `unit`s. Leftover units go to the largest remainders, then
    /// to the earlier team, and what is less than a unit goes to the first.
    pub(crate) fn split(&self, amount: i128, unit: i128) -> Vec<i128> {
        let whole: i128 = self.iter().map(|(_, weight)| i128::from(weight)).sum();
        let exact: Vec<_> = self.iter().map(|(_, it)| amount / unit * i128::from(it)).collect();
        let mut shares: Vec<_> = exact.iter().map(|it| it / whole * unit).collect();
        let mut order: Vec<_> = (0..shares.len()).collect();
        order.sort_by_key(|team| Reverse(exact[*team] % whole));
        let odd = (amount - shares.iter().sum::<i128>()) / unit;
        order.into_iter().take(odd as usize).for_each(|team| shares[team] += unit);
        shares.iter_mut().take(1).for_each(|first| *first += amount % unit);
        shares
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_add_up_and_are_within_one_unit_of_exact() {
        let teams: Teams = "research=3, prod=5,dev=1".parse().unwrap();
        assert_eq!(teams.split(16, 1), [5, 9, 2]);
        assert_eq!(teams.split(9_500, 1000), [3_500, 5_000, 1_000]);
        for amount in 0..200 {
            let shares = teams.split(amount, 1);
            assert_eq!(shares.iter().sum::<i128>(), amount);
            assert!(shares.iter().zip([3, 5, 1]).all(|(it, w)| (it * 9 - amount * w).abs() < 9));
        }
    }

    #[test]
    fn what_is_no_list_of_teams_is_refused() {
        for text in ["", "a", "a=0", "a=-1", "a=1.5", "=1", "a=1,a=2", "a=99999999999"] {
            assert!(text.parse::<Teams>().is_err(), "{text}");
        }
    }
}
