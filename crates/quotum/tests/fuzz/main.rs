//! Damaged input for each parser of ours, and for the webhooks. None may panic, and what one accepts
//! must come back unchanged. `FUZZ_SEEDS=0..1000000` runs other seeds.

mod mutate;
mod parsers;
mod scenarios;
mod webhooks;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;

const SEEDS: &str = "0..1000";

/// Runs `check` on the input of each seed. It returns whether the input was accepted, and a test in which all or none
/// are proves nothing.
fn fuzz<T: Display>(make: impl Fn(&mut Rng) -> T, check: impl Fn(&T) -> bool) {
    let seeds = std::env::var("FUZZ_SEEDS").unwrap_or(SEEDS.into());
    let (first, end) = seeds.split_once("..").expect("a range");
    let seeds = first.parse::<u64>().expect("a seed")..end.parse().expect("a seed");
    let mut counts = [0; 2];
    for seed in seeds {
        let input = make(&mut Rng::with_seed(seed));
        match catch_unwind(AssertUnwindSafe(|| check(&input))) {
            Ok(is_accepted) => counts[usize::from(is_accepted)] += 1,
            Err(_) => panic!("seed {seed}: {input}"),
        }
    }
    assert!(!counts.contains(&0), "refused and accepted: {counts:?}");
}
