//! Cutting a list of domains into runs, and factoring out what each run shares.

use std::collections::HashMap;

use super::{
    MAX_DOMAINS_PER_SLICE, MAX_SLICES, TopologyAssignment, TopologyAssignmentSlice as Slice,
    TopologyAssignmentSliceLevelIndividualValues as IndividualValues,
    TopologyAssignmentSliceLevelValues as LevelValues,
    TopologyAssignmentSlicePodCounts as PodCounts, TopologyDomainAssignment as Domain,
};
use crate::kueue::names::HOSTNAME_LABEL;

impl TopologyAssignment {
    /// Encodes domains, given in rank order, exactly as Kueue would.
    pub fn from_domains(levels: Vec<String>, domains: impl AsRef<[Domain]>) -> Self {
        let domains = domains.as_ref();
        let encode = |runs: &[&[Domain]]| -> Vec<Slice> {
            let runs = runs.iter().flat_map(|run| run.chunks(MAX_DOMAINS_PER_SLICE));
            runs.map(|run| encode_run(run, levels.len())).collect()
        };
        let mut slices = encode(&[domains]);
        if domains.len() > 1 && levels.last().is_some_and(|level| level == HOSTNAME_LABEL) {
            let by_pool = encode(&runs_by_pool(domains, levels.len() - 1));
            if slices.len() > 1 || json_length(&by_pool) <= json_length(&slices) {
                slices = by_pool;
            }
        }
        TopologyAssignment { levels, slices }
    }
}

fn json_length(slices: &[Slice]) -> usize {
    serde_json::to_vec(slices).map_or(usize::MAX, |json| json.len())
}

fn value_at(domain: &Domain, level: usize) -> &str {
    domain.values.get(level).map_or("", String::as_str)
}

/// Groups neighbours by the longest dashed prefix that their hostname shares with some other.
fn runs_by_pool(domains: &[Domain], host_level: usize) -> Vec<&[Domain]> {
    let hostnames = || domains.iter().map(|domain| value_at(domain, host_level));
    let mut uses = HashMap::<&str, usize>::new();
    for prefix in hostnames().flat_map(dashed_prefixes) {
        *uses.entry(prefix).or_default() += 1;
    }
    let runs_within = |dashes: usize| -> Vec<&[Domain]> {
        let pool = |domain| {
            let hostname = value_at(domain, host_level);
            let is_shared = |prefix: &&str| *prefix != hostname && uses.get(prefix) > Some(&1);
            dashed_prefixes(hostname).take(dashes).filter(is_shared).last()
        };
        let pools: Vec<_> = domains.iter().map(pool).collect();
        let mut rest = domains;
        pools.chunk_by(PartialEq::eq).filter_map(|run| rest.split_off(..run.len())).collect()
    };
    let slice_count = |runs: &[&[Domain]]| -> usize {
        runs.iter().map(|run| run.len().div_ceil(MAX_DOMAINS_PER_SLICE)).sum()
    };
    let most_dashes = hostnames().map(|hostname| hostname.matches('-').count()).max().unwrap_or(0);
    (1..=most_dashes)
        .rev()
        .map(runs_within)
        .find(|runs| slice_count(runs) <= MAX_SLICES)
        .unwrap_or_else(|| vec![domains])
}

fn dashed_prefixes(hostname: &str) -> impl Iterator<Item = &str> {
    hostname.match_indices('-').map(|(position, _)| &hostname[..=position])
}

fn encode_run(run: &[Domain], level_count: usize) -> Slice {
    let counts: Vec<i32> = run.iter().map(|domain| domain.count).collect();
    let values_at = |level| run.iter().map(|domain| value_at(domain, level)).collect::<Vec<_>>();
    Slice {
        domain_count: run.len() as i32,
        values_per_level: (0..level_count).map(|level| encode_values(&values_at(level))).collect(),
        pod_counts: match sole_value(&counts) {
            Some(count) => PodCounts { universal: Some(count), individual: Vec::new() },
            None => PodCounts { universal: None, individual: counts },
        },
    }
}

fn sole_value<T: Copy + PartialEq>(values: &[T]) -> Option<T> {
    values.first().copied().filter(|first| values.iter().all(|value| value == first))
}

fn encode_values(values: &[&str]) -> LevelValues {
    if let Some(value) = sole_value(values) {
        return LevelValues { universal: Some(value.to_owned()), individual: None };
    }
    // The suffix is taken first, so it wins where the two would overlap.
    let suffix = values.iter().copied().reduce(common_suffix).unwrap_or_default();
    let stems = || values.iter().map(|value| &value[..value.len() - suffix.len()]);
    let prefix = stems().reduce(common_prefix).unwrap_or_default();
    let individual = IndividualValues {
        prefix: prefix.to_owned(),
        suffix: suffix.to_owned(),
        roots: stems().map(|stem| stem[prefix.len()..].to_owned()).collect(),
    };
    LevelValues { universal: None, individual: Some(individual) }
}

fn common_prefix<'a>(left: &'a str, right: &'a str) -> &'a str {
    &left[..bytes_in_common(left.chars(), right.chars())]
}

fn common_suffix<'a>(left: &'a str, right: &'a str) -> &'a str {
    &left[left.len() - bytes_in_common(left.chars().rev(), right.chars().rev())..]
}

fn bytes_in_common(left: impl Iterator<Item = char>, right: impl Iterator<Item = char>) -> usize {
    left.zip(right).take_while(|(left, right)| left == right).map(|(same, _)| same.len_utf8()).sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Puts two pods on each host, and checks that the encoding reads back.
    fn encode<S: Into<String>>(hosts: impl IntoIterator<Item = S>) -> TopologyAssignment {
        let domains: Vec<_> =
            hosts.into_iter().map(|host| Domain { values: vec![host.into()], count: 2 }).collect();
        let assignment =
            TopologyAssignment::from_domains(vec![HOSTNAME_LABEL.to_owned()], &domains);
        assert_eq!(assignment.domains(), domains);
        assignment
    }

    #[test]
    fn what_a_run_shares_is_written_once() {
        assert_eq!(
            json!(encode(["pool-a-1", "pool-a-2"]).slices),
            json!([{
                "domainCount": 2,
                "valuesPerLevel": [{"individual": {"prefix": "pool-a-", "roots": ["1", "2"]}}],
                "podCounts": {"universal": 2},
            }])
        );
    }

    #[test]
    fn the_prefix_gives_way_to_the_suffix() {
        assert_eq!(
            json!(encode(["aba", "ababa"]).slices[0].values_per_level),
            json!([{"individual": {"suffix": "aba", "roots": ["", "ab"]}}])
        );
        encode(["é", "è", "ǩ"]);
    }

    #[test]
    fn pools_get_their_own_slices_only_where_that_is_shorter() {
        let pools = |size| {
            ["alpha", "beta"]
                .into_iter()
                .flat_map(move |pool| (0..size).map(move |host| format!("{pool}-{host}")))
        };
        assert_eq!(encode(pools(0)).slices.len(), 0);
        assert_eq!(encode(pools(2)).slices.len(), 1);
        assert_eq!(encode(pools(50)).slices.len(), 2);
    }

    #[test]
    fn too_many_pools_fall_back_to_shorter_prefixes() {
        let hosts = (0..2400).map(|host| format!("{}zone-{}-{host}", host / 1200, host / 2));
        assert_eq!(encode(hosts).slices.len(), 2);
    }

    #[test]
    fn a_false_domain_count_is_not_believed() {
        let mut assignment = encode(["only"]);
        assignment.slices[0].domain_count = i32::MAX;
        assert_eq!(assignment.domains().len(), 1);
    }
}
