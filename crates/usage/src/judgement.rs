//! Whether a quota is in policy, and what is to be done about it.

use jiff::{SignedDuration, Timestamp};
use quotum_api::descriptor::Amounts;

use crate::policy::Strategy;
use crate::proposal::{enough_for, falls_short, to_quantity};
use crate::quota::Tie;
use crate::record::{Announcement, millis};
use crate::{Figures, Policy, Quota, Record, Settings, after};

const LEAST_OBSERVED: f64 = 0.95;
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_hours(1);
const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    pub from: Timestamp,
    pub to: Timestamp,
    pub window: SignedDuration,
    pub peak: Amounts,
    pub p95: Amounts,
    pub mean: Amounts,
    /// The share of the window that was observed, for the targeted resource of which the least was.
    pub observed: f64,
    pub verdict: Verdict,
    /// The proposed amounts. Empty unless the quota was judged or a cut is announced.
    pub proposal: Amounts,
    pub plan: Plan,
    /// When to judge again, if nothing changes.
    pub next: Timestamp,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// No whole window has passed, or too little of it was observed.
    Observing,
    /// A watch is down, so present use is unknown.
    Unwatched,
    NoTargets,
    Standby,
    NotDueUntil(Timestamp),
    JobsWaited(Timestamp),
    TargetsMet,
    /// The keys whose peaks fall short, with their targets.
    OutOfPolicy(Vec<(String, i32)>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plan {
    NotNeeded,
    ReportedOnly,
    FollowsHardware,
    HasGrant,
    AtFloor,
    NotEnabled,
    /// A person has edited the quota, so no cut is announced before this time.
    Overruled(Timestamp),
    Scheduled(Timestamp),
    /// A cut was announced for this time, and waits for its watches to work or for enough of a window to be observed.
    Postponed(Timestamp),
}

impl Judgement {
    /// The date of the cut that has been announced.
    pub fn due(&self) -> Option<Timestamp> {
        if let Plan::Scheduled(due) | Plan::Postponed(due) = self.plan { Some(due) } else { None }
    }

    /// What the quota is to be set to now.
    pub fn cut(&self) -> Option<&Amounts> {
        matches!(self.plan, Plan::Scheduled(due) if due <= self.to).then_some(&self.proposal)
    }
}

impl Record {
    /// Judges a quota. This announces or cancels a cut as need be, so the record has to be saved afterwards.
    pub fn judge(
        &mut self,
        quota: &Quota,
        policy: &Policy,
        settings: &Settings,
        now: Timestamp,
    ) -> Judgement {
        let window = policy.window(settings);
        self.observe(quota, window, now);
        let launch = if let Strategy::From(date) = policy.strategy { Some(date) } else { None };
        let began =
            self.began.unwrap_or(now).max(launch.filter(|it| *it <= now).unwrap_or(Timestamp::MIN));
        let (from, whole_at) = (after(now, -window).max(began), after(began, window));
        let figures = |key: &str| self.series.get(key)?.figures(from.as_millisecond());
        let all: Vec<_> = self.series.keys().filter_map(|key| Some((key, figures(key)?))).collect();
        let amounts = |of: fn(&Figures) -> i64| {
            all.iter()
                .map(|(key, it)| (quota.key_of(key).into(), to_quantity(key, of(it))))
                .collect()
        };
        let (peak, p95, mean) =
            (amounts(|it| it.peak), amounts(|it| it.p95), amounts(|it| it.mean.round() as i64));

        let (mut proposal, mut short, mut observed) =
            (quota.named_amounts(), Vec::new(), None::<f64>);
        for (key, line) in
            quota.lines.iter().filter(|(_, it)| !matches!(it.tie, Some(Tie::AtMost(_))))
        {
            let Some(target) = policy.target(key) else { continue };
            let figures = all.iter().find(|(it, _)| *it == key).map(|(_, it)| it);
            let share_of =
                |it: Option<&Figures>| it.map_or(0.0, |it| it.observed / millis(window) as f64);
            let (mut share, mut least) = (share_of(figures), settings.floor(key).ceil_milli());
            if let Some(loan) = quota.loan(key).filter(|it| it.is_offered) {
                // Loans are known only for as long as the tree's use is.
                let tree =
                    self.cohort_use.get(key).and_then(|it| it.figures(from.as_millisecond()));
                share = share.min(share_of(tree.as_ref()));
                // Those who shared the lending at the tree's peak may have less quota by now.
                let unused = loan.tree_quota.saturating_sub(tree.map_or(0, |it| it.peak)).max(0);
                least = least.max(line.amount.ceil_milli().saturating_sub(unused));
            }
            observed = Some(observed.map_or(share, |it| it.min(share)));
            let Some(peak) =
                figures.map(|it| it.peak).filter(|it| falls_short(*it, target, line.amount))
            else {
                continue;
            };
            let enough = enough_for(key, peak, target);
            let floor = enough_for(key, least, 100);
            proposal.insert(key.clone(), enough.max(floor).min(line.amount));
            // A cut rounds up, which must not leave the quota out of policy for ever.
            if enough < line.amount || self.last_cut.is_none() {
                short.push((quota.key_of(key).into(), target));
            }
        }
        quota.make_valid(&mut proposal);

        let waited = self.last_waited.filter(|at| *at > from);
        let verdict = match (observed, launch.filter(|it| *it > now), waited) {
            _ if policy.strategy == Strategy::Standby => Verdict::Standby,
            (_, Some(date), _) => Verdict::NotDueUntil(date),
            (None, ..) => Verdict::NoTargets,
            _ if quota.is_unwatched => Verdict::Unwatched,
            (Some(share), ..) if whole_at > now || share < LEAST_OBSERVED => Verdict::Observing,
            _ if short.is_empty() => Verdict::TargetsMet,
            (.., Some(at)) => Verdict::JobsWaited(at),
            _ => Verdict::OutOfPolicy(short),
        };
        let plan = self.plan(&verdict, &proposal, policy, settings, now);
        let proposal = match (&self.announced, &verdict) {
            (Some(announced), _) => quota.keyed(&announced.amounts),
            (None, Verdict::OutOfPolicy(_)) => quota.keyed(&proposal),
            (None, Verdict::Observing | Verdict::Unwatched) => Amounts::new(),
            (None, _) => quota.amounts(),
        };

        // What has not been saved is lost in a crash, and must not by itself be too long a gap.
        let tick = after(now, (window / 24).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        let planned =
            if let Plan::Scheduled(at) | Plan::Overruled(at) = plan { Some(at) } else { None };
        let moments = [planned, launch, Some(whole_at)].into_iter().flatten();
        let next = moments.filter(|at| *at > now).fold(tick, Timestamp::min);
        let observed = observed.unwrap_or(0.0).min(1.0);
        Judgement {
            from,
            to: now,
            window,
            peak,
            p95,
            mean,
            observed,
            verdict,
            proposal,
            plan,
            next,
        }
    }

    fn plan(
        &mut self,
        verdict: &Verdict,
        proposal: &Amounts,
        policy: &Policy,
        settings: &Settings,
        now: Timestamp,
    ) -> Plan {
        let earlier = self.announced.take();
        let is_unsure =
            matches!(verdict, Verdict::Observing | Verdict::Unwatched) && earlier.is_some();
        let respite =
            self.overruled.map(|at| after(at, policy.window(settings))).filter(|it| *it > now);
        let mut amounts = proposal.clone();
        for (key, amount) in &mut amounts {
            *amount = earlier
                .as_ref()
                .and_then(|it| it.amounts.get(key))
                .map_or(*amount, |it| *it.max(amount));
        }
        match (respite, earlier) {
            _ if !is_unsure && !matches!(verdict, Verdict::OutOfPolicy(_)) => Plan::NotNeeded,
            _ if policy.strategy == Strategy::ReportedOnly => Plan::ReportedOnly,
            _ if settings.follows_hardware => Plan::FollowsHardware,
            _ if settings.has_grant => Plan::HasGrant,
            _ if *proposal == self.quota => Plan::AtFloor,
            _ if !settings.is_enabled => Plan::NotEnabled,
            (Some(until), _) => Plan::Overruled(until),
            // What was announced has recovered, and something else falls short.
            (_, Some(_)) if amounts == self.quota => {
                self.plan(verdict, proposal, policy, settings, now)
            }
            (_, earlier) => {
                // A longer grace period postpones the cut, and a shorter one does not hasten it.
                let (at, promised, observed_millis) =
                    earlier.map_or((now, now, 0), |it| (it.at, it.due, it.observed_millis));
                let due = next_second(after(at, settings.grace_period)).max(promised);
                let announced =
                    self.announced.insert(Announcement { at, due, amounts, observed_millis });
                if is_unsure {
                    Plan::Postponed(due)
                } else {
                    Plan::Scheduled(announced.earliest_cut(now))
                }
            }
        }
    }
}

impl Announcement {
    /// The earliest time for the announced cut. A date can be reached by a clock that jumps, so the grace period has to
    /// be observed too.
    fn earliest_cut(&self, now: Timestamp) -> Timestamp {
        let grace = millis(self.at.duration_until(self.due));
        let left = (grace - grace / 20).saturating_sub(self.observed_millis);
        if left <= 0 {
            return self.due;
        }
        let end = Timestamp::from_millisecond(now.as_millisecond().saturating_add(left));
        next_second(end.unwrap_or(Timestamp::MAX)).max(self.due)
    }
}

/// Rounds a time up to a whole second, which is all that a status holds.
fn next_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second() + i64::from(time.subsec_nanosecond() > 0))
        .unwrap_or(time)
}
