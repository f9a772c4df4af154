//! Reading the annotations that set scheduling policies, and those by which a job takes part in them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::annotations::{
    CHECKPOINT_EVERY, EVICTABLE, GPU_HOUR_WEIGHTS, GPU_HOURS, MAX_PRIORITY, MIN_RUN_TIME, ORDER,
    OVER_BUDGET, RESERVE_AFTER, VICTIM_ORDER,
};
use crate::meta::annotation;
use crate::place::quoted;
use crate::{budget, duration, suggest};

const PREFIX: &str = "quotum.dev/";

/// The keys of the policies of a ClusterQueue or a Cohort, those of its budget included.
pub const KEYS: [&str; 8] = [
    RESERVE_AFTER,
    ORDER,
    MIN_RUN_TIME,
    MAX_PRIORITY,
    VICTIM_ORDER,
    GPU_HOURS,
    OVER_BUDGET,
    GPU_HOUR_WEIGHTS,
];

/// The policies that one ClusterQueue or Cohort sets. A field is absent if it is not set there.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Policies {
    /// The wait in seconds after which room is reserved for a job. `Some(None)` is `never`.
    pub reserve_after: Option<Option<u32>>,
    pub is_shortest_first: Option<bool>,
    /// The seconds for which a job is safe from preemption. Zero turns that off.
    pub min_run_time: Option<u32>,
    pub max_priority: Option<i32>,
    pub prefers_least_loss: Option<bool>,
}

impl Policies {
    /// Reads an object's policies, with a sentence for each mistake. A policy with a mistake counts as not set.
    pub fn read(meta: &ObjectMeta) -> (Self, Vec<String>) {
        let (mut policies, mut mistakes) = (Self::default(), Vec::new());
        for (key, value) in meta.annotations.iter().flatten() {
            if let Err(accepted) = policies.set(key, value) {
                let value = quoted(value);
                mistakes.push(format!("The annotation {key} is {value}, but takes {accepted}."));
            } else if let Some(meant) = key_like(key).filter(|it| it != key) {
                let (value, accepted) = (quoted(value), accepted_by(meant));
                mistakes.push(format!(
                    "The annotation {key}, which is {value}, is not known and may be meant as {meant}, which takes {accepted}."
                ));
            }
        }
        (policies, mistakes)
    }

    /// These policies, with those of the Cohort `above` where they set none.
    #[must_use]
    pub fn or(self, above: Self) -> Self {
        Self {
            reserve_after: self.reserve_after.or(above.reserve_after),
            is_shortest_first: self.is_shortest_first.or(above.is_shortest_first),
            min_run_time: self.min_run_time.or(above.min_run_time),
            max_priority: self.max_priority.or(above.max_priority),
            prefers_least_loss: self.prefers_least_loss.or(above.prefers_least_loss),
        }
    }

    /// Takes in one annotation, if it is a policy. The error says what that policy accepts.
    fn set(&mut self, key: &str, value: &str) -> Result<(), &'static str> {
        let accepted = accepted_by(key);
        match key {
            RESERVE_AFTER if is_word(value, "never") => self.reserve_after = Some(None),
            RESERVE_AFTER => self.reserve_after = Some(Some(seconds(value).ok_or(accepted)?)),
            ORDER => {
                self.is_shortest_first =
                    Some(choice(value, "shortest-first", "fifo").ok_or(accepted)?);
            }
            MIN_RUN_TIME => self.min_run_time = Some(seconds(value).ok_or(accepted)?),
            MAX_PRIORITY => self.max_priority = Some(value.trim().parse().or(Err(accepted))?),
            VICTIM_ORDER => {
                self.prefers_least_loss =
                    Some(choice(value, "least-loss", "newest").ok_or(accepted)?);
            }
            _ => return budget::refusal(key, value).map_or(Ok(()), Err),
        }
        Ok(())
    }
}

/// The policy's key that `key` is, or is a near miss of. Only the names are compared, or the shared prefix would make any
/// two keys look alike.
pub fn key_like(key: &str) -> Option<&'static str> {
    let names = KEYS.map(|it| it.trim_start_matches(PREFIX));
    let meant = suggest(key.strip_prefix(PREFIX)?, names)?;
    KEYS.into_iter().find(|it| it.trim_start_matches(PREFIX) == meant)
}

/// What a policy or `evictable` accepts, if `value` is not among that.
pub fn refusal(key: &str, value: &str) -> Option<&'static str> {
    match key {
        EVICTABLE => choice(value, "true", "false").is_none().then(|| accepted_by(key)),
        _ => Policies::default().set(key, value).err(),
    }
}

/// Whether a job says that it is evictable. One that does not say is not.
pub fn is_evictable(meta: &ObjectMeta) -> bool {
    annotation(meta, EVICTABLE).is_some_and(|it| is_word(it, "true"))
}

/// The seconds between a job's checkpoints, rounded up. Absent unless it gives a positive duration.
pub fn checkpoint_seconds(meta: &ObjectMeta) -> Option<u32> {
    seconds(annotation(meta, CHECKPOINT_EVERY)?).filter(|it| *it > 0)
}

fn accepted_by(key: &str) -> &'static str {
    match key {
        RESERVE_AFTER => "a duration that is not negative, such as `24h` or `4d`, or `never`",
        ORDER => "`shortest-first` or `fifo`",
        MIN_RUN_TIME => "a duration that is not negative, such as `30m`, or `0s` for none",
        MAX_PRIORITY => "a whole number from -2147483648 to 2147483647",
        VICTIM_ORDER => "`least-loss` or `newest`",
        GPU_HOURS => budget::A_BUDGET,
        OVER_BUDGET => budget::AN_ACTION,
        GPU_HOUR_WEIGHTS => budget::WEIGHTS,
        _ => "`true` or `false`",
    }
}

fn is_word(value: &str, word: &str) -> bool {
    value.trim().eq_ignore_ascii_case(word)
}

fn choice(value: &str, yes: &str, no: &str) -> Option<bool> {
    (is_word(value, yes) || is_word(value, no)).then(|| is_word(value, yes))
}

/// A duration in seconds, rounded up. One beyond 136 years counts as that long.
fn seconds(value: &str) -> Option<u32> {
    let length = duration::parse(value.trim()).ok().filter(|it| !it.is_negative())?;
    let seconds = length.as_secs() + i64::from(length.subsec_nanos() > 0);
    Some(u32::try_from(seconds).unwrap_or(u32::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meta(entries: &[(&str, &str)]) -> ObjectMeta {
        let entries = entries.iter().map(|(name, it)| (format!("{PREFIX}{name}"), it.to_string()));
        ObjectMeta { annotations: Some(entries.collect()), ..ObjectMeta::default() }
    }

    #[test]
    fn the_nearest_policy_counts_even_if_it_turns_one_off() {
        let (cohort, mistakes) = Policies::read(&meta(&[
            ("reserve-after", " 4d "),
            ("order", "Shortest-First"),
            ("min-run-time", "1h30m0.1s"),
            ("max-priority", " -5"),
            ("victim-order", "LEAST-LOSS"),
            ("rightsizing", "enabled"),
        ]));
        let expected = Policies {
            reserve_after: Some(Some(345_600)),
            is_shortest_first: Some(true),
            min_run_time: Some(5401),
            max_priority: Some(-5),
            prefers_least_loss: Some(true),
        };
        assert_eq!((cohort, mistakes), (expected, Vec::new()));

        let off = [("reserve-after", "Never"), ("order", "fifo"), ("min-run-time", "0s")];
        let expected = Policies {
            reserve_after: Some(None),
            is_shortest_first: Some(false),
            min_run_time: Some(0),
            ..cohort
        };
        assert_eq!(Policies::read(&meta(&off)).0.or(cohort), expected);
    }

    #[test]
    fn each_mistake_gets_a_sentence_and_sets_nothing() {
        let (policies, mistakes) = Policies::read(&meta(&[
            ("max-priority", "2147483648"),
            ("min-run-time", "-1ms"),
            ("order", "sjf"),
            ("reserve-after", "24"),
            ("victim_order", "newest"),
        ]));
        assert_eq!((policies, mistakes.len()), (Policies::default(), 5));
        assert_eq!(
            mistakes[2],
            "The annotation quotum.dev/order is `sjf`, but takes `shortest-first` or `fifo`."
        );
        assert_eq!(
            mistakes[4],
            "The annotation quotum.dev/victim_order, which is `newest`, is not known and may be meant as \
             quotum.dev/victim-order, which takes `least-loss` or `newest`."
        );
    }

    #[test]
    fn a_job_is_evictable_and_has_checkpoints_only_if_it_says_so() {
        let evictable =
            [" True", "false", "yes"].map(|it| is_evictable(&meta(&[("evictable", it)])));
        assert_eq!((evictable, is_evictable(&meta(&[]))), ([true, false, false], false));
        let seconds = ["30m", "1ms", "0s", "-1h", "often", "200000000000h"]
            .map(|it| checkpoint_seconds(&meta(&[("checkpoint-every", it)])));
        assert_eq!(seconds, [Some(1800), Some(1), None, None, None, None]);
    }
}
