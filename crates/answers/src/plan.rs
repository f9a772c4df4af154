//! What applying a change would do.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use quotum_api::Kind;
use quotum_api::tensor_fusion::Measure;
use quotum_control::{Name, Reason, is_gpu, to_quantity};
use quotum_engine::{Amount, Cause, State};
use quotum_input::Scenario;
use quotum_simulator::Simulation;
use quotum_views::{Comparison, Edit, Figures, Plan};

use crate::{Error, When, names, quantity, seconds};

pub fn plan(scenario: Scenario, when: When) -> Result<Plan, Error> {
    let teams = if scenario.trace.rows.is_empty() { Vec::new() } else { compare(&scenario, when)? };
    let reconfigured =
        scenario.changed_configuration.clone().map(|it| (it, scenario.change.clone()));
    let mut simulation = when.reach(scenario)?;
    simulation.settle_at_once()?;
    let mut before = Picture::of(&mut simulation);
    if let Some((configuration, change)) = reconfigured {
        // A controller takes its configuration at a restart, and then has only the objects.
        let dump =
            quotum_input::load_text(&[("the present", &simulation.objects().to_string())], &[])
                .scenario;
        simulation = When::default().reach(Scenario {
            configuration: Some(configuration),
            change,
            ..dump
        })?;
        before.running = simulation.running();
    }
    let changed: BTreeSet<_> = simulation.apply_change()?.into_iter().collect();
    simulation.settle_at_once()?;
    let after = Picture::of(&mut simulation);

    let deleted = changed.iter().filter(|it| {
        simulation.object(it).is_none() && (it.kind.is_job() || it.kind == Kind::Workload)
    });
    let deleted: BTreeSet<_> = deleted.map(|it| it.name.to_string()).collect();
    let evicts = before
        .running
        .iter()
        .filter(|(name, mark)| after.running.get(*name) != Some(mark) && !deleted.contains(*name));
    let subjects: BTreeSet<_> = before.figures.keys().chain(after.figures.keys()).collect();
    let quotas = subjects.into_iter().filter_map(|subject| {
        let [from, to] = [&before, &after].map(|it| it.figures.get(subject).cloned());
        let (kind, name, resource, flavor, field) = subject.clone();
        (from != to).then_some(Edit { kind: kind.into(), name, field, flavor, resource, from, to })
    });
    Ok(Plan {
        at: seconds(simulation.now()),
        quotas: quotas.collect(),
        starts: after
            .running
            .keys()
            .filter(|it| !before.running.contains_key(*it))
            .cloned()
            .collect(),
        evicts: evicts.map(|(name, _)| name.clone()).collect(),
        strands: after.hopeless.difference(&before.hopeless).cloned().collect(),
        deactivates: after.inactive.difference(&before.inactive).cloned().collect(),
        teams,
    })
}

/// The whole log without the change, and with it from the moment on.
fn compare(scenario: &Scenario, when: When) -> Result<Vec<Comparison>, Error> {
    let figures = |mut simulation: Simulation| {
        simulation.run(None, |_, _| {})?;
        let summary = simulation.summary();
        let queues = summary.queues.into_iter().map(|it| (Some(it.name), it.figures));
        Ok::<BTreeMap<_, _>, Error>(queues.chain([(None, summary.total)]).collect())
    };
    let before =
        figures(Simulation::new(Scenario { change: Vec::new(), ..scenario.clone() }, when.start))?;
    let configuration = scenario.changed_configuration.clone().or(scenario.configuration.clone());
    let mut changed = Simulation::new(Scenario { configuration, ..scenario.clone() }, when.start);
    changed.schedule_change(changed.moment(when.until));
    let after = figures(changed)?;
    let queues: BTreeSet<_> = before.keys().chain(after.keys()).flatten().cloned().collect();
    let rows = queues.into_iter().map(Some).chain([None]).map(|name| {
        let [before, after] =
            [&before, &after].map(|it| it.get(&name).cloned().unwrap_or_else(Figures::default));
        Comparison { name: name.unwrap_or("(all)".into()), before, after }
    });
    Ok(rows.collect())
}

/// The kind and name of an object, a resource, a flavor and a field.
type Subject = (&'static str, String, Option<String>, Option<String>, String);

#[derive(Default)]
struct Picture {
    running: BTreeMap<String, i64>,
    figures: BTreeMap<Subject, String>,
    hopeless: BTreeSet<String>,
    inactive: BTreeSet<String>,
}

impl Picture {
    fn of(simulation: &mut Simulation) -> Self {
        let mut picture = Self { running: simulation.running(), ..Self::default() };
        picture.add_queues(simulation);
        picture.add_namespaces(simulation);
        picture.add_hardware(simulation);
        picture.add_hopeless(simulation);
        picture
    }

    fn add_queues(&mut self, simulation: &mut Simulation) {
        let control = simulation.control();
        let (engine, census) = (control.engine(), control.census());
        let cohorts = census.cohorts.iter().map(|it| (Kind::Cohort, it));
        for (kind, id) in
            cohorts.chain(census.cluster_queues.keys().map(|it| (Kind::ClusterQueue, it)))
        {
            let name = engine.account_name(*id);
            let mut set = |resource, flavor, field: &str, value| {
                self.figures
                    .insert((kind.name(), name.into(), resource, flavor, field.into()), value)
            };
            engine
                .path(*id)
                .nth(1)
                .map(|it| set(None, None, "cohort", engine.account_name(it).into()));
            for (pair, quota) in engine.quotas_of(*id) {
                let (flavor, resource) = names(engine, *pair);
                for (field, amount) in [
                    ("nominalQuota", Some(quota.nominal)),
                    ("borrowingLimit", quota.borrowing_limit),
                    ("lendingLimit", quota.lending_limit),
                ] {
                    amount.map(|it| {
                        set(
                            Some(resource.clone()),
                            Some(flavor.clone()),
                            field,
                            quantity(engine, *pair, it).to_string(),
                        )
                    });
                }
            }
            self.inactive.extend(
                census.cluster_queues.get(id).filter(|it| !it.is_active).map(|_| name.to_owned()),
            );
        }
    }

    fn add_namespaces(&mut self, simulation: &mut Simulation) {
        let mut set = |kind: Kind, name: &Name, field: &str, value| {
            self.figures.insert((kind.name(), name.to_string(), None, None, field.into()), value)
        };
        for (key, quota) in simulation.objects_of(Kind::ResourceQuota) {
            for (field, amount) in quota["spec"]["hard"].as_object().into_iter().flatten() {
                set(
                    key.kind,
                    &key.name,
                    field,
                    amount.as_str().map_or_else(|| amount.to_string(), Into::into),
                );
            }
        }
        for quota in simulation.control().gpu_quotas() {
            for measure in Measure::ALL {
                quota.spec.ceiling(measure).map(|it| {
                    set(
                        Kind::GpuResourceQuota,
                        &quota.name,
                        measure.name(),
                        measure.quantity(it.into()).to_string(),
                    )
                });
            }
        }
    }

    fn add_hardware(&mut self, simulation: &mut Simulation) {
        let engine = simulation.control().engine();
        let (nodes, mut gpus) =
            (engine.nodes().filter(|it| it.node.is_usable), BTreeMap::<_, Amount>::new());
        for (resource, amount) in nodes
            .flat_map(|it| &it.node.allocatable)
            .filter(|it| is_gpu(engine.resource_name(it.0)))
        {
            *gpus.entry(engine.resource_name(*resource)).or_default() += Amount::from(*amount);
        }
        for (resource, amount) in gpus {
            let subject =
                ("Nodes", String::new(), Some(resource.into()), None, "allocatable".into());
            self.figures.insert(subject, to_quantity(resource, amount).to_string());
        }
    }

    /// Look-alikes fare alike, so one of each shape is asked about.
    fn add_hopeless(&mut self, simulation: &mut Simulation) {
        let workloads: Vec<_> =
            simulation.objects_of(Kind::Workload).map(|(key, _)| key.name.clone()).collect();
        let (control, mut verdicts) = (simulation.control(), HashMap::new());
        for name in workloads {
            let Some((id, state)) =
                control.id_of(&name).zip(control.standing(&name).map(|it| it.state.clone()))
            else {
                continue;
            };
            let is_hopeless = match state {
                State::Waiting { queue, shape } => {
                    *verdicts.entry((queue, shape)).or_insert_with(|| {
                        control
                            .engine_mut()
                            .why_waiting(id)
                            .is_some_and(|it| it.cause == Cause::NeverFits)
                    })
                }
                _ => control.explain(&name).is_some_and(|it| it.reason == Reason::Inadmissible),
            };
            self.hopeless.extend(is_hopeless.then(|| control.job_name(&name).to_string()));
        }
    }
}
