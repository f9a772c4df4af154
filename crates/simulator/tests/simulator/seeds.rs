//! The seeds of the tests that play random cases.

/// The seeds in an environment variable, written as in `0..5000`, or else the `usual` ones.
pub fn seeds(variable: &str, usual: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let Ok(range) = std::env::var(variable) else { return usual.into_iter().collect() };
    let (first, end) = range.split_once("..").expect("a range such as 0..5000");
    (first.parse().expect("a number")..end.parse().expect("a number")).collect()
}
