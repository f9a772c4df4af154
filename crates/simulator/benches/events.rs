//! What an event costs as a cluster grows: `cargo bench -p quotum-simulator --bench events`.

#![expect(clippy::print_stdout, reason = "the figures are the output")]

mod peak;

use std::collections::VecDeque;
use std::error::Error;
use std::process::Command;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use quotum_api::{Kind, Object};
use quotum_control::Control;
use quotum_reconcile::{Change, Name, Outcome};
use serde_json::{Value, json};

/// The same allocator as in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const GPU: &str = "nvidia.com/gpu";
const HANDOVERS: usize = 10_000;
/// The cases, each with its number of cohorts, of queues in each, and of Workloads in each queue.
const CASES: [(&str, [usize; 3]); 4] = [
    ("usual", [10, 10, 200]),
    ("more-cohorts", [100, 10, 200]),
    ("longer-lines", [10, 10, 2000]),
    ("wider-cohorts", [10, 100, 200]),
];

type Fallible = Result<(), Box<dyn Error>>;

/// A stand-in for the cluster. It keeps only the Workloads that run, so that the memory that is measured is the
/// controller's.
struct Cluster {
    control: Control,
    now: Timestamp,
    version: usize,
    running: VecDeque<(Name, Value)>,
    events: u32,
    /// The time spent in decoding and in `control`.
    spent: Duration,
}

impl Cluster {
    fn show(&mut self, kind: Kind, name: &Name, mut object: Value) -> Fallible {
        self.version += 1;
        object["metadata"] = json!({
            "namespace": name.namespace, "name": name.name, "uid": name.to_string(),
            "resourceVersion": self.version.to_string(),
        });
        let (text, started) = (object.to_string(), Instant::now());
        self.control.observe(&Object::from_json(kind, &text)?, None);
        (self.events, self.spent) = (self.events + 1, self.spent + started.elapsed());
        Ok(())
    }

    fn show_workload(&mut self, name: &Name, status: &Value) -> Fallible {
        let container = json!({"name": "main", "resources": {"requests": {GPU: "8"}}});
        let set = json!({"name": "main", "template": {"spec": {"containers": [container]}}});
        let spec = json!({"queueName": "main", "podSets": [set]});
        self.show(Kind::Workload, name, json!({"spec": spec, "status": status}))
    }

    fn add_queue(&mut self, queue: &str, cohort: &str) -> Fallible {
        let flavor = json!({"name": "h100", "resources": [{"name": GPU, "nominalQuota": "20"}]});
        let spec = json!({
            "cohortName": cohort, "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{"coveredResources": [GPU], "flavors": [flavor]}],
        });
        self.show(Kind::Namespace, &Name::global(queue), json!({}))?;
        self.show(Kind::ClusterQueue, &Name::global(queue), json!({"spec": spec}))?;
        self.show(
            Kind::LocalQueue,
            &Name::new(queue, "main"),
            json!({"spec": {"clusterQueue": queue}}),
        )
    }

    /// Decides, and writes the admissions. Finalizers are left under way, and reports are not asked for.
    fn settle(&mut self) -> Fallible {
        let started = Instant::now();
        while self.control.decision_due() {
            self.control.decide(&|| true);
        }
        let writes: Vec<_> = std::iter::from_fn(|| self.control.next_write()).collect();
        self.spent += started.elapsed();
        for write in writes {
            let Change::ApplyStatus(status) = write.change else { continue };
            let status = json!(status);
            self.control.settle(&write.target, write.ticket, &Outcome::Superseded);
            self.show_workload(&write.target.name, &status)?;
            self.running.push_back((write.target.name, status));
        }
        Ok(())
    }

    /// The oldest Workload ends, another arrives in its queue, and the next in line starts.
    fn hand_over(&mut self) -> Fallible {
        let (name, mut status) = self.running.pop_front().ok_or("nothing runs")?;
        self.now += SignedDuration::from_millis(10);
        self.control.advance(self.now);
        status["conditions"].as_array_mut().ok_or("no conditions")?.push(json!({
            "type": "Finished", "status": "True", "reason": "Succeeded", "message": "",
            "lastTransitionTime": format!("{:.0}", self.now),
        }));
        self.show_workload(&name, &status)?;
        self.settle()?;
        self.control.forget(&name.key(Kind::Workload));
        self.show_workload(&name.sibling(&format!("later-{}", self.version)), &json!({}))?;
        self.settle()
    }
}

fn measure(case: &str, [cohorts, width, length]: [usize; 3]) -> Fallible {
    let now = Timestamp::constant(1_800_000_000, 0);
    let control = Control::new(Default::default(), now);
    let (version, running, events, spent) = Default::default();
    let mut cluster = Cluster { control, now, version, running, events, spent };
    cluster.show(Kind::ResourceFlavor, &Name::global("h100"), json!({}))?;
    for index in 0..cohorts * width {
        let queue = format!("q{index}");
        cluster.add_queue(&queue, &format!("c{}", index / width))?;
        for place in 0..length {
            cluster.show_workload(&Name::new(&queue, &format!("w{place}")), &json!({}))?;
        }
    }
    cluster.control.lead();
    cluster.settle()?;

    (cluster.events, cluster.spent) = Default::default();
    (0..HANDOVERS).try_for_each(|_| cluster.hand_over())?;
    assert_eq!(cluster.running.len(), cohorts * width * 20 / 8);
    let (workloads, each) = (cohorts * width * length, cluster.spent / cluster.events);
    println!("{case}, {workloads} Workloads: {each:.1?} an event, peak {} MiB", peak::mebibytes());
    Ok(())
}

/// Runs each case in a process of its own, so that each has its own peak of memory.
fn main() -> Fallible {
    let chosen = CASES.iter().find(|(case, _)| std::env::args().any(|it| it == *case));
    if let Some((case, size)) = chosen {
        return measure(case, *size);
    }
    for (case, _) in CASES {
        assert!(Command::new(std::env::current_exe()?).arg(case).status()?.success());
    }
    Ok(())
}
