//! The GPU time of the present day, week, month and quarter: the ledger's totals, and admission's own count for the rest.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use jiff::tz::TimeZone;
use quotum_api::calendar::CalendarPeriod;
use quotum_ledger::{GpuTime, Gpus, Millis, Totals};

use super::sources::Source;

/// How long runs are kept, for totals that end within them. Totals that come later than this are passed over.
const KEPT_FOR: Millis = Millis(3_600_000);
/// How far the ledger's clock may be ahead. Totals of a later time are of another run.
pub(super) const CLOCK_SKEW: Millis = Millis(300_000);

#[derive(Clone)]
pub(super) struct Run {
    pub source: Arc<Source>,
    pub gpus: Gpus,
    pub time: Range<Millis>,
}

/// GPU time by its source, for each calendar period.
type Sums = BTreeMap<Arc<Source>, [GpuTime; 4]>;

#[derive(Clone)]
pub(super) struct Meter {
    zone: TimeZone,
    periods: [Range<Millis>; 4],
    sums: Sums,
    /// The time that the ledger's totals cover. Absent until some have been taken.
    ledger: Option<Range<Millis>>,
    gap_seconds: [i64; 4],
    /// The part of the sums that lies before the ledger began.
    before_ledger: Sums,
    /// The runs that the next totals may not cover. They are all that end after `forgotten_until`.
    recent: VecDeque<Run>,
    forgotten_until: Millis,
}

impl Meter {
    pub fn new(zone: TimeZone, now: Millis) -> Self {
        Self {
            periods: CalendarPeriod::ALL.map(|it| around(it, now, &zone)),
            zone,
            sums: Sums::new(),
            ledger: None,
            gap_seconds: [0; 4],
            before_ledger: Sums::new(),
            recent: VecDeque::new(),
            forgotten_until: Millis::MIN,
        }
    }

    /// Moves time on. Returns whether a period has ended.
    pub fn advance(&mut self, now: Millis) -> bool {
        while let Some(run) = self.recent.pop_front_if(|it| it.time.end + KEPT_FOR < now) {
            self.forgotten_until = self.forgotten_until.max(run.time.end);
        }
        let mut has_turned = false;
        for (at, period) in CalendarPeriod::ALL.into_iter().enumerate() {
            if self.periods[at].end <= now {
                (self.periods[at], self.gap_seconds[at]) = (around(period, now, &self.zone), 0);
                let all = self.sums.values_mut().chain(self.before_ledger.values_mut());
                all.for_each(|it| it[at] = GpuTime::ZERO);
                has_turned = true;
            }
        }
        if has_turned {
            self.sums.retain(|_, it| *it != [GpuTime::ZERO; 4]);
        }
        has_turned
    }

    pub fn add(&mut self, run: Run) {
        if !run.time.is_empty() {
            let from = self.ledger.as_ref().map_or(Millis::MIN, |it| it.end);
            add(&mut self.sums, &run.source, time_of(&run, from, &self.periods));
            self.recent.push_back(run);
        }
    }

    /// Puts the ledger's totals in place of admission's own count, for the time that they cover. All that has been held
    /// until `now` must have been added.
    pub fn take(&mut self, totals: &Totals, now: Millis) {
        let (since, until) = (Millis::of(totals.since), Millis::of(totals.until));
        let end_of_day = self.period(CalendarPeriod::Day).end;
        if until < self.forgotten_until || until > now + CLOCK_SKEW || until >= end_of_day {
            return;
        }
        if self.ledger.as_ref().is_none_or(|it| it.start != since) {
            self.before_ledger = self.sums_before(since);
        }
        self.sums = self.before_ledger.clone();
        let is_present = |at: usize| self.periods[at].contains(&until);
        // Totals of another time zone can reach back before the period, and then say nothing about it.
        let start =
            |at: usize| totals.starts.map_or(self.periods[at].start, |it| Millis::of(it[at]));
        let counts = |at: usize| is_present(at) && start(at) >= self.periods[at].start;
        for spent in &totals.spent {
            let time = [0, 1, 2, 3].map(|at| match counts(at) {
                true => spent.time[at].max(GpuTime::ZERO),
                false => GpuTime::ZERO,
            });
            add(&mut self.sums, &Arc::new(spent.into()), time);
        }
        self.gap_seconds = [0, 1, 2, 3].map(|at| {
            let seconds_until = |time: Millis| (time - self.periods[at].start).0 / 1000;
            match (is_present(at), counts(at)) {
                (false, _) => 0,
                (true, false) => seconds_until(until),
                (true, true) => totals.gap_seconds[at].saturating_add(seconds_until(start(at))),
            }
        });
        self.recent.retain(|it| it.time.end > until);
        for run in &self.recent {
            add(&mut self.sums, &run.source, time_of(run, until, &self.periods));
        }
        (self.ledger, self.forgotten_until) = (Some(since..until), until);
    }

    /// The sums up to a time. They are empty if what came after it can no longer be told apart.
    fn sums_before(&self, time: Millis) -> Sums {
        let mut sums = if time < self.forgotten_until { Sums::new() } else { self.sums.clone() };
        for run in &self.recent {
            let sum = sums.get_mut(&run.source).into_iter().flatten();
            sum.zip(time_of(run, time, &self.periods)).for_each(|(sum, later)| *sum = *sum - later);
        }
        sums
    }

    pub fn sums(&self) -> impl Iterator<Item = (&Source, &[GpuTime; 4])> {
        self.sums.iter().map(|(source, time)| (&**source, time))
    }

    pub fn period(&self, period: CalendarPeriod) -> Range<Millis> {
        self.periods[period as usize].clone()
    }

    /// The period that begins where `earlier` ends.
    pub fn after(&self, period: CalendarPeriod, earlier: &Range<Millis>) -> Range<Millis> {
        around(period, earlier.end, &self.zone)
    }

    pub fn ledger(&self) -> Option<Range<Millis>> {
        self.ledger.clone()
    }

    pub fn gap_seconds(&self, period: CalendarPeriod) -> i64 {
        self.gap_seconds[period as usize]
    }
}

fn around(period: CalendarPeriod, time: Millis, zone: &TimeZone) -> Range<Millis> {
    let Range { start, end } = period.around(time.timestamp(), zone);
    // The last period of all has no end that could come.
    Millis::of(start)..if Millis::of(end) > time { Millis::of(end) } else { Millis::MAX }
}

/// The length of the time that two ranges share.
pub(super) fn overlap(a: &Range<Millis>, b: &Range<Millis>) -> Millis {
    (a.end.min(b.end) - a.start.max(b.start)).max(Millis::ZERO)
}

/// The GPU time of a run from some time on, in each period.
fn time_of(run: &Run, from: Millis, periods: &[Range<Millis>; 4]) -> [GpuTime; 4] {
    let time = run.time.start.max(from)..run.time.end;
    periods.each_ref().map(|it| run.gpus.held_for(overlap(&time, it)))
}

fn add(sums: &mut Sums, source: &Arc<Source>, time: [GpuTime; 4]) {
    let sum = sums.entry(source.clone()).or_default();
    sum.iter_mut().zip(time).for_each(|(sum, it)| *sum += it);
}

#[cfg(test)]
mod tests {
    use quotum_ledger::Spent;

    use super::*;

    const MINUTE: i64 = 60_000;

    fn spent(hours: i64) -> Spent {
        Spent { queue: "q".into(), time: [(hours * 60 * MINUTE).into(); 4], ..Spent::default() }
    }

    /// Adds a run of 60 GPUs, so that each minute is a GPU-hour.
    fn run(meter: &mut Meter, minutes: Range<i64>) {
        let time = Millis(minutes.start * MINUTE)..Millis(minutes.end * MINUTE);
        meter.advance(time.end);
        meter.add(Run {
            source: Arc::new((&spent(0)).into()),
            gpus: Gpus::from_milli(60_000),
            time,
        });
    }

    fn take(meter: &mut Meter, minutes: Range<i64>, hours: i64, now: i64) -> [f64; 2] {
        let spent = vec![spent(hours)];
        let [since, until] = [minutes.start, minutes.end].map(|it| Millis(it * MINUTE).timestamp());
        meter.take(&Totals { since, until, spent, ..Totals::default() }, Millis(now * MINUTE));
        [0, 2].map(|at| meter.sums().map(|(_, it)| it[at].hours()).sum())
    }

    #[test]
    fn no_minute_counts_twice_as_totals_come() {
        let mut meter = Meter::new(TimeZone::UTC, Millis::ZERO);
        run(&mut meter, 0..10);
        // Four minutes lie before the ledger began, and three after its totals.
        assert_eq!(take(&mut meter, 4..7, 100, 10), [107.0; 2]);
        run(&mut meter, 10..20);
        assert_eq!(take(&mut meter, 4..19, 200, 20), [205.0; 2]);
        assert_eq!(take(&mut meter, 4..8, 1, 20), [205.0; 2], "older totals are passed over");
        // A ledger that is begun again takes nothing away.
        run(&mut meter, 20..30);
        assert_eq!(take(&mut meter, 25..28, 50, 30), [262.0; 2]);
    }

    #[test]
    fn totals_that_began_in_another_zone_before_the_period_are_a_gap() {
        let mut meter = Meter::new(TimeZone::UTC, Millis::ZERO);
        let spent = vec![spent(1)];
        let [earlier, until] = [-60, 10].map(|it| Millis(it * MINUTE).timestamp());
        meter.take(
            &Totals {
                since: earlier,
                until,
                spent,
                starts: Some([earlier; 4]),
                ..Totals::default()
            },
            Millis(10 * MINUTE),
        );
        assert!(meter.sums().all(|(_, it)| it[0] == GpuTime::ZERO));
        assert_eq!(meter.gap_seconds(CalendarPeriod::Day), 600);
    }

    #[test]
    fn totals_of_yesterday_count_only_in_the_longer_periods() {
        let mut meter = Meter::new(TimeZone::UTC, Millis::ZERO);
        run(&mut meter, 1430..1445);
        assert_eq!(take(&mut meter, 0..1439, 100, 1445), [5.0, 106.0]);
        assert_eq!(take(&mut meter, 0..2000, 900, 1445), [5.0, 106.0], "they lie in the future");
    }
}
