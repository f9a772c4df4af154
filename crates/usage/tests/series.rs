//! Peak, mean and p95 against a computation that keeps every change.

use fastrand::Rng;
use quotum_usage::Series;

const WINDOW: i64 = 30_000_000;
/// The greatest length of a merged slice.
const EDGE: i64 = WINDOW / 30;

/// A naive series: each amount, with its start and its end.
struct Naive(Vec<(i64, i64, i64)>);

impl Naive {
    fn since(&self, from: i64) -> impl Iterator<Item = (i64, i64)> {
        let within = self.0.iter().filter(move |(_, start, end)| *start >= from || *end > from);
        within.map(move |(amount, start, end)| (*amount, end - from.max(*start)))
    }

    fn peak(&self, from: i64) -> i64 {
        self.since(from).map(|it| it.0).max().unwrap_or(0)
    }

    fn observed(&self, from: i64) -> i64 {
        self.since(from).map(|it| it.1).sum()
    }

    fn area(&self, from: i64) -> f64 {
        self.since(from).map(|(amount, length)| amount as f64 * length as f64).sum()
    }

    /// The least amount that use was above for no longer than this.
    fn exceeded_for(&self, from: i64, mut length: f64) -> i64 {
        let mut all: Vec<_> = self.since(from).collect();
        all.sort_unstable_by(|a, b| b.cmp(a));
        let first = all.into_iter().find(|it| {
            length -= it.1 as f64;
            length < 0.0
        });
        first.map_or(0, |it| it.0)
    }
}

/// Records bursts, lulls, drift, instants and gaps, in a mix that depends on the seed.
fn play(seed: u64, changes: i64, length: i64) -> (Series, Naive, i64) {
    let mut rng = Rng::with_seed(seed);
    let (top, has_gaps, drift) = (1 << rng.u32(3..50), rng.bool(), rng.i64(-1..=1));
    let (mut series, mut naive, mut now) = (Series::default(), Vec::new(), 0);
    for change in 0..changes {
        let base = top / changes * (changes + drift * change);
        let amount =
            Some(base + rng.i64(0..top) / rng.i64(1..9)).filter(|_| !has_gaps || rng.u8(..30) > 0);
        series.record(now, amount, WINDOW);
        let end = now + rng.i64(0..=length / changes) * [0, 1, 1, 1, 7][rng.usize(..5)];
        naive.extend(amount.map(|it| (it, now, end)));
        now = end;
    }
    series.advance(now, WINDOW);
    (series, Naive(naive), now)
}

fn is_close(a: f64, b: f64) -> bool {
    (a - b).abs() <= b.abs() * 1e-9
}

#[test]
fn few_changes_are_exact() {
    for seed in 0..500 {
        let (series, naive, now) = play(seed, 128, WINDOW * 2);
        let (from, figures) = (now - WINDOW, series.figures(now - WINDOW).expect("some use"));
        let observed = naive.observed(from) as f64;
        assert_eq!(figures.peak, naive.peak(from), "seed {seed}");
        assert_eq!(figures.p95, naive.exceeded_for(from, observed / 20.0), "seed {seed}");
        assert!(is_close(figures.observed, observed), "seed {seed}");
        assert!(is_close(figures.mean, naive.area(from) / observed), "seed {seed}");
    }
}

#[test]
fn with_many_changes_inside_the_window_only_the_p95_is_rounded_and_only_up() {
    for seed in 0..100 {
        let (series, naive, now) = play(seed, 5000, WINDOW * 3 / 4);
        assert!(now < WINDOW);
        let (figures, observed) = (series.figures(0).expect("some use"), naive.observed(0) as f64);
        assert_eq!((figures.peak, figures.observed), (naive.peak(0), observed), "seed {seed}");
        assert!(is_close(figures.mean, naive.area(0) / observed), "seed {seed}");
        let p95 = naive.exceeded_for(0, observed / 20.0);
        assert!((p95..=p95 + figures.peak / 8).contains(&figures.p95), "seed {seed}");
    }
}

#[test]
fn the_start_of_the_window_is_blurred_by_a_thirtieth_at_most() {
    for seed in 0..100 {
        let (series, naive, now) = play(seed, 10_000, WINDOW * 3);
        let (from, figures) = (now - WINDOW, series.figures(now - WINDOW).expect("some use"));
        let (early, late) = (from - EDGE, from + EDGE);
        assert!((naive.peak(from)..=naive.peak(early)).contains(&figures.peak), "seed {seed}");
        let observed = naive.observed(late) as f64..=naive.observed(early) as f64;
        assert!(observed.contains(&figures.observed), "seed {seed}");
        let area = figures.mean * figures.observed;
        assert!((naive.area(late)..=naive.area(early)).contains(&area), "seed {seed}");
        let [least, most] = [late, early].map(|it| naive.exceeded_for(it, figures.observed / 20.0));
        assert!((least..=most + figures.peak / 8).contains(&figures.p95), "seed {seed}");
    }
}
