//! The smallest raises of quota that would give a workload its turn.

use std::cmp::Reverse;

use quotum_api::{Kind, Quantity, Resource, Unit};
use quotum_control::{Control, WaitReason, to_amount, to_quantity};
use quotum_engine::{
    Amount, FlavorId, FlavorResource, LimitId, NamespaceLimit, Obstacle, QueueId, Shape, State,
    Wait,
};
use quotum_reconcile::Name;
use quotum_views::Edit;
use serde_json::{Value, json};

use super::{Candidate, Step, Trial, least};
use crate::names;

/// The upper bound of a search for a raise, in steps. It is more than any cluster has.
const PLENTY: i128 = 1 << 32;

/// A quota or a limit that could be raised.
#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Nominal(FlavorResource),
    BorrowingLimit(FlavorResource),
    NamespaceLimit(LimitId),
}

/// A workload that waits in its queue, for which raises are tried.
#[derive(Clone, Copy)]
struct RaiseSearch<'a> {
    trial: &'a Trial<'a>,
    control: &'a Control,
    queue: QueueId,
    shape: &'a Shape,
    wait: &'a Wait,
}

/// The raises to try, in turn: of borrowing limits, and then of nominal quota. If the nodes of the flavor that lacks least
/// are full, those of another may not be, so each flavor is also tried alone.
pub fn raises<'a>(trial: &'a Trial) -> impl Iterator<Item = Candidate> + 'a {
    let control = trial.cluster.control();
    let search = match (control.capacity().workload(trial.id).map(|it| &it.state), &trial.reason) {
        (Some(State::Pending { queue, shape }), Some(WaitReason::Quota(wait))) => {
            Some(RaiseSearch { trial, control, queue: *queue, shape, wait })
        }
        _ => None,
    };
    search.into_iter().flat_map(move |search| {
        let groups = control.capacity().queue_spec(search.queue).groups.iter();
        let alone = groups.filter(|it| it.flavors.len() > 1).flat_map(|group| {
            group
                .flavors
                .iter()
                .map(|only| group.flavors.iter().copied().filter(|it| it != only).collect())
        });
        let settings: [fn(FlavorResource) -> Setting; 2] =
            [Setting::BorrowingLimit, Setting::Nominal];
        let all = [Vec::new()]
            .into_iter()
            .chain(alone)
            .flat_map(move |left_out| settings.map(|it| (it, left_out.clone())));
        let least = all.filter_map(move |(setting, left_out)| search.raise(setting, &left_out));
        least.flat_map(with_more_for_pods).map(move |raises| search.candidate(&raises))
    })
}

/// Some raises, and then the same with more and more room in the namespace. Pods in no queue may be waiting for that room
/// too, and the engine does not know of them.
fn with_more_for_pods(raises: Vec<(Setting, i128)>) -> impl Iterator<Item = Vec<(Setting, i128)>> {
    let is_limit = |it: &Setting| matches!(it, Setting::NamespaceLimit(_));
    let factors: &[i128] =
        if raises.iter().any(|(it, _)| is_limit(it)) { &[1, 2, 3, 4, 8, 16, 64] } else { &[1] };
    factors.iter().map(move |factor| {
        raises
            .iter()
            .map(|&(it, steps)| (it, if is_limit(&it) { steps * factor } else { steps }))
            .collect()
    })
}

impl RaiseSearch<'_> {
    /// Finds raises of one kind of setting that start the workload. It raises every one by `PLENTY`, and then lowers
    /// each as far as it will go.
    fn raise(
        &self,
        setting: fn(FlavorResource) -> Setting,
        left_out: &[FlavorId],
    ) -> Option<Vec<(Setting, i128)>> {
        let missing = |pair: FlavorResource| {
            let amounts =
                self.wait.shortages.iter().flat_map(|it| &it.obstacles).filter_map(|it| match it {
                    Obstacle::Short { flavor_resource: it, missing } if *it == pair => {
                        Some(*missing)
                    }
                    Obstacle::OverMaximum { flavor_resource: it, earlier, request, maximum }
                        if *it == pair =>
                    {
                        Some(*earlier + *request - *maximum)
                    }
                    _ => None,
                });
            amounts.max().unwrap_or(Amount::new(i128::MAX))
        };
        let mut pairs: Vec<_> = self
            .control
            .capacity()
            .queue_spec(self.queue)
            .quotas
            .iter()
            .rev()
            .map(|it| it.0)
            .filter(|it| !left_out.contains(&it.flavor))
            .collect();
        pairs.sort_by_key(|it| Reverse(missing(*it)));
        let namespace_limits = self
            .shape
            .pod_sets()
            .iter()
            .flat_map(|it| &it.charges)
            .map(|(id, _)| Setting::NamespaceLimit(*id));
        let mut raises: Vec<(Setting, i128)> = Vec::new();
        for setting in pairs
            .into_iter()
            .map(setting)
            .chain(namespace_limits)
            .filter(|it| self.value(*it).is_some())
        {
            if raises.iter().all(|it| it.0 != setting) {
                raises.push((setting, PLENTY));
            }
        }
        if raises.is_empty() || !self.works(&raises) {
            return None;
        }
        let with = |raises: &[(Setting, i128)], at: usize, steps| {
            let mut raises = raises.to_vec();
            raises[at].1 = steps;
            self.works(&raises)
        };
        for at in 0..raises.len() {
            if raises.iter().filter(|it| it.1 > 0).count() > 1 && with(&raises, at, 0) {
                raises[at].1 = 0;
            }
        }
        raises.retain(|it| it.1 > 0);
        for at in 0..raises.len() {
            raises[at].1 = least(PLENTY, |steps| with(&raises, at, steps));
        }
        Some(raises)
    }

    fn candidate(&self, raises: &[(Setting, i128)]) -> Candidate {
        let edits: Vec<_> =
            raises.iter().map(|(setting, steps)| self.edit(*setting, *steps)).collect();
        let text = |it: &Option<String>| it.clone().unwrap_or_default();
        let clauses = edits.iter().map(|it| {
            format!(
                "{} on {} {} from {} to {}",
                it.subject(),
                it.kind,
                it.name,
                text(&it.from),
                text(&it.to)
            )
        });
        let description = format!("raise {}", clauses.collect::<Vec<_>>().join(", and "));
        Candidate { description, steps: self.steps(raises, &edits), edits }
    }

    /// The patches that carry the edits out.
    fn steps(&self, raises: &[(Setting, i128)], edits: &[Edit]) -> Vec<Step> {
        let queue =
            Name::global(self.control.capacity().name_of(self.queue)).key(Kind::ClusterQueue);
        let (mut groups, mut steps) =
            (self.trial.cluster.copy(&queue)["spec"]["resourceGroups"].take(), Vec::new());
        for ((setting, _), edit) in raises.iter().zip(edits) {
            let to = json!(edit.to);
            let Setting::NamespaceLimit(id) = setting else {
                let flavors = items(&mut groups).flat_map(|it| items(&mut it["flavors"]));
                let quotas = flavors
                    .filter(|it| it["name"] == json!(edit.flavor))
                    .flat_map(|it| items(&mut it["resources"]));
                quotas
                    .filter(|it| it["name"] == json!(edit.resource))
                    .for_each(|it| it[&edit.field] = to.clone());
                continue;
            };
            let key = self.control.limits().label(*id).quota;
            let spec = match (key.kind, edit.field.split_once('.')) {
                (Kind::ResourceQuota, _) => json!({"hard": {&edit.field: to}}),
                (_, Some((side, resource))) => json!({"total": {side: {resource: to}}}),
                (_, None) => {
                    json!({"total": {"maxWorkers": edit.to.as_ref().and_then(|it| it.parse().ok()).map(Quantity::ceil_units)}})
                }
            };
            steps.push(Step::Patch(key, json!({"spec": spec})));
        }
        steps.push(Step::Patch(queue, json!({"spec": {"resourceGroups": groups}})));
        steps
    }

    fn works(&self, raises: &[(Setting, i128)]) -> bool {
        self.trial.gets_quota(|engine| {
            let mut spec = engine.queue_spec(self.queue).clone();
            for (setting, steps) in raises {
                let more = Amount::new(steps * self.step(*setting).get());
                match *setting {
                    Setting::NamespaceLimit(id) => engine.set_limit(
                        id,
                        NamespaceLimit { limit: engine.limit(id).limit + more, ..engine.limit(id) },
                    ),
                    Setting::Nominal(pair) => spec
                        .quotas
                        .iter_mut()
                        .filter(|it| it.0 == pair)
                        .for_each(|it| it.1.nominal += more),
                    Setting::BorrowingLimit(pair) => {
                        let limits = spec
                            .quotas
                            .iter_mut()
                            .filter(|it| it.0 == pair)
                            .flat_map(|it| &mut it.1.borrowing_limit);
                        limits.for_each(|it| *it += more);
                    }
                }
            }
            engine.set_queue(self.queue, spec);
        })
    }

    /// The present value of a setting. Absent where there is no limit to raise.
    fn value(&self, setting: Setting) -> Option<Amount> {
        let engine = self.control.capacity();
        let quota =
            |pair| self.control.catalog().quotas().declared((self.queue.into(), pair), engine);
        match setting {
            Setting::Nominal(pair) => Some(quota(pair)?.nominal),
            Setting::BorrowingLimit(pair) => quota(pair)?.borrowing_limit,
            Setting::NamespaceLimit(id) => Some(engine.limit(id).limit),
        }
    }

    fn unit(&self, setting: Setting) -> String {
        match setting {
            Setting::Nominal(pair) | Setting::BorrowingLimit(pair) => {
                self.control.capacity().resource_name(pair.resource).into()
            }
            Setting::NamespaceLimit(id) => self.control.limits().label(id).unit,
        }
    }

    /// The step in which a setting is raised: one unit, or a gibibyte for bytes.
    fn step(&self, setting: Setting) -> Amount {
        let unit = self.unit(setting);
        let is_bytes = Resource::of(&unit).unit == Unit::Byte;
        to_amount(&unit, if is_bytes { Quantity::binary(1 << 30) } else { Quantity::ONE }).into()
    }

    fn edit(&self, setting: Setting, steps: i128) -> Edit {
        let (engine, unit, from) = (
            self.control.capacity(),
            self.unit(setting),
            self.value(setting).unwrap_or(Amount::ZERO),
        );
        let [from, to] = [from, from + Amount::new(steps * self.step(setting).get())]
            .map(|it| Some(to_quantity(&unit, it).to_string()));
        let of_queue = |field: &str, pair| {
            let (flavor, resource) = names(engine, pair);
            let (kind, name) = ("ClusterQueue".into(), engine.name_of(self.queue).into());
            Edit {
                kind,
                name,
                field: field.into(),
                flavor: Some(flavor),
                resource: Some(resource),
                ..Edit::default()
            }
        };
        let edit = match setting {
            Setting::Nominal(pair) => of_queue("nominalQuota", pair),
            Setting::BorrowingLimit(pair) => of_queue("borrowingLimit", pair),
            Setting::NamespaceLimit(id) => {
                let label = self.control.limits().label(id);
                Edit {
                    kind: label.quota.kind.name().into(),
                    name: label.quota.name.to_string(),
                    field: label.measure,
                    ..Edit::default()
                }
            }
        };
        Edit { from, to, ..edit }
    }
}

fn items(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.as_array_mut().into_iter().flatten()
}
