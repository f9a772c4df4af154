//! Random trees and jobs. Each seed also switches whole features on or off.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use quotum_engine::{
    Amount, BorrowerPreemption, CohortId, CohortSpec, Engine, Extent, FairStrategy, Flavor,
    FlavorId, FlavorResource, Fungibility, GrantedQuota, HOSTNAME, LimitId, LocalQueueGroup,
    LocalQueueUsage, NamespaceLimit, Node, PodSet, Policy, Preemption, PreemptionPolicy, QueueId,
    QueuePolicies, QueueSpec, Quota, ResourceGroup, ResourceId, RunTime, Second, Shape, Size,
    TimeLimit, Topology, TopologyRequest, Variant,
};

use crate::world::{DeclaredNode, World};

#[derive(Clone)]
pub struct Generator {
    rng: Rng,
    resources: Vec<ResourceId>,
    flavors: Vec<FlavorId>,
    cohorts: Vec<CohortId>,
    namespace_limits: Vec<LimitId>,
    limits: bool,
    edits: bool,
    several_pod_sets: bool,
    separate_groups: bool,
    /// Queues serve the LocalQueue group that has used least.
    local_queue_groups: bool,
    /// The levels of the flavors' topology, if they have one.
    levels: Vec<String>,
    /// There are more queues, and jobs refuse flavors, are charged by flavor, and leave resources out.
    is_varied: bool,
    pub tries_every_class: bool,
    /// Queues have reserved starts, and jobs have time limits.
    has_reserved_starts: bool,
    /// Queues also have minimum run times and orders of their own.
    has_all_policies: bool,
    /// Only the root has quota and no queue preempts for priority, so nobody has the right to delay a reserved start.
    has_no_owners: bool,
    /// Some queues yield a resource.
    pub has_yielding: bool,
    /// See [`World::is_hurried`].
    pub is_hurried: bool,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let [limits, edits, several_pod_sets, separate_groups, local_queue_groups] =
            [(); 5].map(|()| rng.u8(..3) == 0);
        let (resources, flavors, cohorts, namespace_limits) = Default::default();
        Self {
            rng,
            resources,
            flavors,
            cohorts,
            namespace_limits,
            limits,
            edits,
            several_pod_sets,
            separate_groups,
            local_queue_groups,
            levels: Vec::new(),
            is_varied: false,
            tries_every_class: false,
            has_reserved_starts: false,
            has_all_policies: false,
            has_no_owners: false,
            has_yielding: false,
            is_hurried: false,
        }
    }

    /// Every flavor gets a topology that ends in hosts, and most nodes belong to several flavors.
    pub fn with_nodes(mut self) -> Self {
        let levels = ["block", "rack", HOSTNAME];
        self.levels = levels[self.rng.usize(..3)..].iter().map(|it| it.to_string()).collect();
        self.separate_groups = false;
        self
    }

    pub fn with_reserved_starts(self) -> Self {
        Self { has_reserved_starts: true, ..self }
    }

    pub fn with_all_policies(self) -> Self {
        Self { has_reserved_starts: true, has_all_policies: true, ..self }
    }

    pub fn without_owners(self) -> Self {
        Self { has_no_owners: true, edits: false, several_pod_sets: false, ..self }
    }

    pub fn rng(&mut self) -> &mut Rng {
        &mut self.rng
    }

    pub fn varied(self) -> Self {
        Self { is_varied: true, ..self }
    }

    /// Each pod of a later job is charged to one of two limits, which all queues share.
    pub fn add_namespace_limits(&mut self, world: &mut World) {
        for _ in 0..2 {
            let id = world.engine.add_limit();
            let limit = Amount::new(self.rng.i128(4..=16));
            world.engine.set_limit(id, NamespaceLimit { limit, ..NamespaceLimit::default() });
            world.limits.push(id);
        }
        self.namespace_limits.clone_from(&world.limits);
    }

    /// A job begins or ends a move from the domains that it has.
    pub fn step_a_move(&mut self, world: &mut World) {
        let Some(&id) = self.rng.choice(world.jobs.keys()) else { return };
        let reserved = world.engine.workload(id).and_then(|it| it.quota_reservation());
        let domains = match reserved {
            Some(reserved) if self.rng.bool() => Some(reserved.admission.placements.clone()),
            _ => None,
        };
        world.engine.set_former_domains(id, domains.as_ref());
        let own = world.engine.reservations().iter().filter(|it| it.owner == id);
        assert!(own.map(|it| it.placements()).eq(domains.as_deref()), "{id:?} keeps other domains");
    }

    fn add_nodes(&mut self, world: &mut World) {
        let topology = Arc::new(Topology { name: "t".into(), levels: self.levels.clone() });
        for id in self.flavors.clone() {
            let labels =
                self.rng.bool().then(|| ("block".to_owned(), self.rng.u8(..2).to_string()));
            let topology = Some(topology.clone());
            world.engine.set_flavor(
                id,
                Flavor { labels: labels.into_iter().collect(), topology, ..Flavor::default() },
            );
        }
        (0..self.rng.u8(2..=8)).for_each(|_| self.add_node(world));
    }

    fn add_node(&mut self, world: &mut World) {
        let name = format!("n{}", world.nodes.len());
        let labels = [
            ("block", self.rng.u8(..2).to_string()),
            ("rack", self.rng.u8(..2).to_string()),
            (HOSTNAME, name.clone()),
        ];
        let mut allocatable: Size =
            self.resources.iter().map(|it| (*it, self.rng.i64(2..=8))).collect();
        allocatable.push((ResourceId::PODS, self.rng.i64(2..=6)));
        let labels = labels.into_iter().map(|(key, value)| (key.to_owned(), value)).collect();
        let node = Arc::new(Node {
            labels,
            allocatable,
            is_usable: true,
            is_ready: true,
            taints: Vec::new(),
        });
        world.engine.set_node(&name, Some(node.clone()));
        world.nodes.insert(name, node);
    }

    fn topology_request(&mut self) -> Option<Box<TopologyRequest>> {
        let start = self.rng.choice(0..self.levels.len())?;
        let level = self.levels[start].clone();
        let extent = self.rng.choice([
            Extent::Anywhere,
            Extent::Preferred(level.clone()),
            Extent::Required(level),
        ])?;
        let sliced = self.levels[self.rng.usize(start..self.levels.len())].clone();
        let layers = Vec::from_iter((self.rng.u8(..4) == 0).then_some((sliced, 2)));
        Some(Box::new(TopologyRequest { extent, layers }))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    pub fn world(&mut self) -> World {
        use FairStrategy::{AtMostFinalShare as Final, BelowInitialShare as Initial};
        let strategies = self.pick(&[&[][..], &[], &[Final], &[Initial], &[Final, Initial]]);
        let one_at_a_time = self.rng.u8(..8) == 0 && !self.has_no_owners;
        let policy = Policy {
            fair_strategies: strategies.to_vec(),
            one_at_a_time,
            tries_every_class: self.tries_every_class,
            ..Policy::default()
        };
        let mut engine = Engine::new(policy);
        self.resources = (0..self.rng.u8(1..=2)).map(|n| engine.resource(&n.to_string())).collect();
        self.flavors = (0..self.rng.u8(1..=3)).map(|n| engine.flavor(&n.to_string())).collect();
        let bystander = engine.queue("bystander");
        let mut world = World {
            queues: (0..self.rng.u8(2..=if self.is_varied { 9 } else { 5 }))
                .map(|n| engine.queue(&n.to_string()))
                .collect(),
            engine,
            quota_nodes: BTreeMap::new(),
            flavor_resources: self.flavor_resources(),
            jobs: BTreeMap::new(),
            nodes: BTreeMap::new(),
            limits: Vec::new(),
            stagger: self.rng.bool().then(|| self.rng.fork()),
            bystander,
            is_hurried: self.is_hurried,
            is_audited: true,
            now: 0,
            evictions: 0,
            log: Vec::new(),
        };
        if !self.levels.is_empty() {
            self.add_nodes(&mut world);
        }
        for name in 0..self.rng.u8(1..=4) {
            self.add_cohort(&mut world, &name.to_string());
        }
        for queue in world.queues.clone() {
            self.define_queue(&mut world, queue);
        }
        let spec =
            QueueSpec { cohort: Some(self.cohorts[0]), active: true, ..QueueSpec::default() };
        world.engine.set_queue(bystander, spec);
        world
    }

    fn flavor_resources(&self) -> Vec<FlavorResource> {
        let in_each_flavor =
            |&resource| self.flavors.iter().map(move |&flavor| FlavorResource { resource, flavor });
        self.resources.iter().flat_map(in_each_flavor).collect()
    }

    fn quotas(&mut self, has_parent: bool) -> Vec<(FlavorResource, Quota)> {
        let flavor_resources = self.flavor_resources();
        let quota = |flavor_resource| {
            let nominal = match (self.pick(&[0, 2, 4, 6, 8, 12]), self.has_no_owners) {
                (nominal, false) => nominal,
                (_, true) if has_parent => 0,
                (nominal, true) => nominal + 6,
            };
            let mut limit = |most| {
                (self.limits && has_parent && self.rng.u8(..3) == 0)
                    .then(|| Amount::new(self.rng.i128(0..=most)))
            };
            let (borrowing_limit, lending_limit) = (limit(8), limit(nominal));
            (
                flavor_resource,
                Quota { nominal: Amount::new(nominal), borrowing_limit, lending_limit },
            )
        };
        flavor_resources.into_iter().map(quota).collect()
    }

    fn weight(&mut self) -> f64 {
        self.pick(&[1.0, 1.0, 1.0, 0.5, 2.0, 3.0, 0.0])
    }

    fn add_cohort(&mut self, world: &mut World, name: &str) {
        let id = world.engine.cohort(name);
        // Nodes are shared even between separate trees.
        let stands_alone = !self.levels.is_empty() && self.rng.bool() && !self.has_no_owners;
        let parent = self.rng.choice(&self.cohorts).copied().filter(|_| !stands_alone);
        let has_quotas = self.rng.u8(..3) == 0 || self.has_no_owners;
        let quotas = if has_quotas { self.quotas(parent.is_some()) } else { Vec::new() };
        let spec = CohortSpec { parent, quotas: quotas.clone(), weight: self.weight() };
        world.engine.set_cohort(id, &spec);
        world
            .quota_nodes
            .insert(id.into(), DeclaredNode { parent: parent.map(Into::into), quotas });
        self.cohorts.push(id);
    }

    fn define_queue(&mut self, world: &mut World, id: QueueId) {
        use PreemptionPolicy::{Anybody, LowerOrNewerEqualPriority, LowerPriority, Nobody};
        let cohort = self.rng.choice(&self.cohorts).copied();
        let quotas = self.quotas(true);
        let group_size = if self.separate_groups { 1 } else { self.resources.len() };
        let group = |resources: &[ResourceId]| ResourceGroup {
            resources: resources.to_vec(),
            flavors: self.flavors.clone(),
        };
        let groups = self.resources.chunks(group_size).map(group).collect();
        let max_priority = self.pick(&[1, i32::MAX]);
        let mut spec = QueueSpec {
            cohort,
            quotas: quotas.clone(),
            weight: self.weight(),
            groups,
            active: world.jobs.is_empty() || self.rng.u8(..4) > 0,
            strict_fifo: self.rng.u8(..4) == 0,
            preemption: Preemption {
                within_queue: self.pick(&[Nobody, LowerPriority, LowerOrNewerEqualPriority]),
                within_cohort: self.pick(&[Nobody, LowerPriority, Anybody, Anybody]),
                while_borrowing: self.pick(&[
                    None,
                    None,
                    Some(BorrowerPreemption { max_priority }),
                ]),
            },
            fungibility: Fungibility {
                stop_at_borrowing: self.rng.bool(),
                stop_at_preemption: self.rng.bool(),
                prefer_preemption: self.rng.u8(..4) == 0,
            },
            policies: self.policies(),
            granted: self.granted(&quotas),
            yielded: Vec::new(),
        };
        if self.has_yielding && self.rng.u8(..3) == 0 {
            spec = spec.yielding(vec![self.resources[0]]);
        }
        if self.has_no_owners {
            (spec.preemption.within_queue, spec.preemption.while_borrowing) = (Nobody, None);
        }
        world.engine.set_queue(id, spec);
        world
            .quota_nodes
            .insert(id.into(), DeclaredNode { parent: cohort.map(Into::into), quotas });
    }

    /// Sometimes, the whole of one of these quotas as a grant from a cohort.
    fn granted(&mut self, quotas: &[(FlavorResource, Quota)]) -> Vec<GrantedQuota> {
        if !self.has_all_policies || self.rng.u8(..3) > 0 {
            return Vec::new();
        }
        let pair = self.rng.choice(&self.cohorts).zip(self.rng.choice(quotas));
        Vec::from_iter(pair.map(|(from, &(flavor_resource, quota))| GrantedQuota {
            from: (*from).into(),
            flavor_resource,
            amount: quota.nominal,
            until: Second(i64::MAX),
        }))
    }

    fn policies(&mut self) -> QueuePolicies {
        let mut policies = QueuePolicies::default();
        if self.has_reserved_starts {
            let never = self.has_no_owners.then_some(100);
            policies.reserve_after_seconds = self.pick(&[never, Some(0), Some(30), Some(100)]);
        }
        if self.has_all_policies {
            (policies.min_run_seconds, policies.prefers_least_loss) =
                (self.pick(&[0, 0, 25, 80]), self.rng.bool());
        }
        policies
    }

    pub fn run_time(&mut self) -> Option<RunTime> {
        self.has_reserved_starts.then(|| RunTime {
            limit: if self.rng.u8(..8) == 0 {
                TimeLimit::Absent
            } else {
                TimeLimit::Seconds(self.rng.u32(1..200))
            },
            is_evictable: self.rng.u8(..6) == 0,
            milli_gpus: self.rng.u32(..4000),
            checkpoint_seconds: self.rng.u32(..20).try_into().ok(),
            ..RunTime::UNKNOWN
        })
    }

    pub fn shape(&mut self) -> Shape {
        let pod_sets = if self.several_pod_sets { self.rng.u8(1..=3) } else { 1 };
        let pod_set = |index: u8| {
            let count = self.rng.u32(1..=4);
            PodSet {
                name: index.to_string(),
                count,
                min_count: (index == 0 && self.rng.u8(..5) == 0).then(|| self.rng.u32(1..=count)),
                per_pod: self.resources.iter().map(|it| (*it, self.rng.i64(1..=3))).collect(),
                charges: Vec::from_iter(self.rng.choice(&self.namespace_limits).map(|it| (*it, 1))),
                topology_request: self.topology_request(),
                group: (!self.levels.is_empty() && self.rng.bool()).then(|| "group".into()),
                ..PodSet::default()
            }
        };
        let mut pod_sets: Vec<_> = (0..pod_sets).map(pod_set).collect();
        if self.is_varied {
            pod_sets.iter_mut().for_each(|it| self.vary(it));
        }
        Shape::in_group(
            pod_sets,
            if self.local_queue_groups {
                LocalQueueGroup(self.rng.u32(1..=3))
            } else {
                LocalQueueGroup::NONE
            },
        )
    }

    fn vary(&mut self, set: &mut PodSet) {
        let flavor = self.pick(&self.flavors.clone());
        match self.rng.u8(..8) {
            0 => set.filter.refused_flavors.push(flavor),
            1 => {
                let per_pod =
                    set.per_pod.iter().map(|(it, _)| (*it, self.rng.i64(0..=3))).collect();
                let charges =
                    set.charges.iter().map(|(it, _)| (*it, self.rng.i64(0..=2))).collect();
                set.variants.push(Variant { flavor, per_pod, charges });
            }
            2 => set.per_pod.truncate(1),
            3 => set.per_pod[0].1 = self.pick(&[0, 10]),
            _ => {}
        }
    }

    /// A job arrives or ends, or a queue is redefined and perhaps moved.
    pub fn step(&mut self, world: &mut World) {
        let queue = self.pick(&world.queues);
        let job = self.rng.choice(world.jobs.keys()).copied();
        if self.local_queue_groups {
            let usage = LocalQueueUsage { total: self.rng.u8(..4).into(), entry_costs: Vec::new() };
            world.engine.set_local_queue_usage(queue, LocalQueueGroup(self.rng.u32(1..=3)), usage);
        }
        match (self.rng.u8(..10), job) {
            (0, _) if self.edits => self.define_queue(world, queue),
            (3, _) if self.edits && !self.levels.is_empty() => self.add_node(world),
            (1 | 2, Some(job)) => world.finish(job),
            _ => _ = world.submit_timed(queue, self.rng.i32(0..4), self.shape(), self.run_time()),
        }
    }
}
