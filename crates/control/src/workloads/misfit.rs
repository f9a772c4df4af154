//! Why pods cannot be placed, in words that begin as Kueue's do.

use quotum_engine::{Exclusion, PlacementFailure, Taint};

use crate::Control;

impl Control {
    pub(super) fn misfit(&self, misfit: &PlacementFailure) -> String {
        let PlacementFailure {
            slice_size,
            wanted_slices: wanted,
            fitting_slices,
            nodes,
            unlabelled,
            ..
        } = misfit;
        let Some(topology) = &self.engine.flavor_spec(misfit.flavor).topology else {
            return String::new();
        };
        let (name, unit) = (&topology.name, if *slice_size > 1 { "slice(s)" } else { "pod(s)" });
        let mut sentences = vec![match fitting_slices {
            _ if *nodes == 0 => {
                let flavor = self.engine.flavor_name(misfit.flavor);
                format!("no topology domains: flavor {flavor} has no ready and schedulable node")
            }
            0 => format!("topology {name:?} doesn't allow to fit any of {wanted} {unit}"),
            some => format!("topology {name:?} allows to fit only {some} out of {wanted} {unit}"),
        }];
        let excluded = misfit.excluded.iter().map(|(why, nodes)| match why {
            Exclusion::Taint(Taint { key, value, effect }) => {
                format!("taint \"{key}={value}:{effect}\": {nodes}")
            }
            Exclusion::Selector => format!("nodeSelector: {nodes}"),
            Exclusion::Affinity => format!("affinity: {nodes}"),
            Exclusion::Resource(it) => {
                format!("resource {:?}: {nodes}", self.engine.resource_name(*it))
            }
        });
        let mut excluded: Vec<_> = excluded.collect();
        excluded.sort_unstable();
        if !excluded.is_empty() {
            sentences.push(format!("Total nodes: {nodes}; excluded: {}", excluded.join(", ")));
        }
        if let Some(pods) = misfit.at_most.filter(|_| *nodes > 0) {
            sentences.push(format!("At most {pods} pod(s) would fit with no other workload"));
        }
        if *unlabelled > 0 {
            let levels = topology.levels.join(", ");
            sentences.push(format!(
                "{unlabelled} node(s) are left out, for lack of one of the labels {levels}"
            ));
        }
        sentences.join(". ")
    }
}
