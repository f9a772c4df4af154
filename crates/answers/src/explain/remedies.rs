//! The smallest changes that would start a workload now. Each is tried on a copy of the engine.

use std::cmp::Reverse;

use jiff::Timestamp;
use quotum_api::{Quantity, Resource, Unit};
use quotum_control::{Control, to_amount, to_quantity};
use quotum_engine::{
    Amount, Engine, FlavorResource, LimitId, NamespaceLimit, Obstacle, PodSet, QueueId, Second,
    Shape, State, Wait, Workload, WorkloadId,
};
use quotum_views::{Edit, Explanation, Remedy};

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

/// A waiting workload, on which changes are tried.
struct RemedySearch<'a> {
    control: &'a Control,
    id: WorkloadId,
    workload: &'a Workload,
    queue: QueueId,
    shape: &'a Shape,
    now: Second,
}

pub fn find(
    control: &Control,
    id: WorkloadId,
    wait: &Wait,
    now: Timestamp,
    job: &Explanation,
) -> Vec<Remedy> {
    let Some(workload @ Workload { state: State::Pending { queue, shape }, .. }) =
        control.capacity().workload(id)
    else {
        return Vec::new();
    };
    let search =
        RemedySearch { control, id, workload, queue: *queue, shape, now: Second(now.as_second()) };
    if search.cost(|_| {}).is_some() {
        return Vec::new();
    }
    let quota = search
        .raise(wait, Setting::BorrowingLimit)
        .or_else(|| search.raise(wait, Setting::Nominal));
    let (priority, size) = (search.priority(job), search.size(job));
    // Quota for all who are ahead of it is no small change.
    let is_far_back = control.capacity().pending(*queue).iter().take(10).all(|it| *it != id);
    let all = if is_far_back { [priority, quota, size] } else { [quota, priority, size] };
    all.into_iter().flatten().collect()
}

/// The least number in `1..=most` that `works`, given that `most` does. Above 64 it is accurate to 2%.
fn least(most: i128, works: impl Fn(i128) -> bool) -> i128 {
    let (mut low, mut high) = (0, most);
    while high - low > (high / 64).max(1) {
        let middle = if high > 4 * (low + 1) {
            ((low + 1) * high).isqrt().min(8 * low + 1)
        } else {
            (low + high) / 2
        };
        (low, high) = if works(middle) { (low, middle) } else { (middle, high) };
    }
    high
}

impl RemedySearch<'_> {
    /// How many evictions the workload needs in order to start after a change. Absent if it does not start.
    fn cost(&self, change: impl FnOnce(&mut Engine)) -> Option<u64> {
        let mut engine = Engine::clone(self.control.capacity());
        change(&mut engine);
        engine.cost_of_start(self.id, self.now)
    }

    /// Finds raises of one kind of setting that start the workload. It raises every one by `PLENTY`, and then lowers
    /// each as far as it will go.
    fn raise(&self, wait: &Wait, setting: fn(FlavorResource) -> Setting) -> Option<Remedy> {
        let missing = |pair: FlavorResource| {
            let amounts =
                wait.shortages.iter().flat_map(|it| &it.obstacles).filter_map(|it| match it {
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
        if raises.is_empty() || self.cost_with(&raises).is_none() {
            return None;
        }
        let with = |raises: &[(Setting, i128)], at: usize, steps| {
            let mut raises = raises.to_vec();
            raises[at].1 = steps;
            self.cost_with(&raises).is_some()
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
        let evictions = self.cost_with(&raises)?;
        let edits: Vec<_> =
            raises.into_iter().map(|(setting, steps)| self.edit(setting, steps)).collect();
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
        Some(Remedy {
            description: format!("raise {}", clauses.collect::<Vec<_>>().join(", and ")),
            edits,
            evictions,
        })
    }

    fn cost_with(&self, raises: &[(Setting, i128)]) -> Option<u64> {
        self.cost(|engine| {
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
            |pair| engine.quotas_of(self.queue).iter().find(|it| it.0 == pair).map(|it| it.1);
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

    /// Finds a priority at which the workload would start. Only the priorities just above those of other workloads can
    /// make a difference.
    fn priority(&self, job: &Explanation) -> Option<Remedy> {
        let (engine, own) = (self.control.capacity(), self.workload.priority);
        let others = self
            .control
            .catalog()
            .quotas()
            .queue_ids()
            .flat_map(|it| engine.holders(it).chain(engine.pending(it)));
        let mut levels: Vec<_> = others
            .filter_map(|it| engine.workload(it)?.priority.checked_add(1))
            .filter(|it| *it > own)
            .collect();
        levels.sort_unstable();
        levels.dedup();
        let cost = |priority| {
            self.cost(|it| it.update(self.id, Workload { priority, ..self.workload.clone() }))
        };
        let works = |priority: &i32| cost(*priority).is_some();
        let highest = levels.pop().filter(works)?;
        let priority =
            levels.get(levels.partition_point(|it| !works(it))).copied().unwrap_or(highest);
        let description = format!("raise its priority from {own} to {priority}");
        let edits = job_edit(job, "priority", own.into(), priority.into());
        Some(Remedy { description, edits, evictions: cost(priority)? })
    }

    fn size(&self, job: &Explanation) -> Option<Remedy> {
        let [set] = self.shape.pod_sets() else { return None };
        let cost = |fewer: i128| {
            let smaller =
                PodSet { count: set.count - fewer as u32, min_count: None, ..set.clone() };
            let state = State::Pending {
                queue: self.queue,
                shape: Shape::in_group(vec![smaller], self.shape.local_queue_group()),
            };
            self.cost(|it| it.update(self.id, Workload { state, ..self.workload.clone() }))
        };
        let works = |fewer| cost(fewer).is_some();
        let most = Some(i128::from(set.count) - 1).filter(|it| *it > 0 && works(*it))?;
        let (count, fewer) = (i128::from(set.count), least(most, works));
        let description = format!("cut its pods from {count} to {}", count - fewer);
        let edits = job_edit(job, "pods", count, count - fewer);
        Some(Remedy { description, edits, evictions: cost(fewer)? })
    }
}

fn job_edit(job: &Explanation, field: &str, from: i128, to: i128) -> Vec<Edit> {
    let (from, to) = (Some(from.to_string()), Some(to.to_string()));
    vec![Edit {
        kind: job.kind.clone(),
        name: job.job.clone(),
        field: field.into(),
        from,
        to,
        ..Edit::default()
    }]
}
