//! The largest fleet there can be: `cargo bench -p quotum-simulator --bench fleet`.

#![expect(clippy::print_stdout, reason = "the figures are the output")]

mod peak;

use std::error::Error;
use std::process::Command;
use std::time::Instant;

use quotum_simulator::SimulatedCluster;

/// The same allocator as in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The number of racks, each of 18 nodes with 4 GPUs. One more would pass the limit of 100,000 slots.
const RACKS: usize = 5555;
const SLOTS: usize = RACKS * 18;
const CASES: [&str; 4] = ["unbound", "virtual", "virtual-with-queue", "declared"];

fn manifests(case: &str) -> String {
    let has_virtual_nodes = case.starts_with("virtual");
    let inventory = format!(
        "apiVersion: mokka.nvidia.com/v1alpha1
kind: SGPUInventory
metadata: {{name: lab, annotations: {{quotum.dev/virtual-nodes: '{has_virtual_nodes}'}}}}
spec: {{rackGroups: [{{id: a, count: {RACKS}, profileRef: {{name: builtin-gb300-nvl72}}}}]}}
"
    );
    let node = |index| {
        let metadata =
            format!("{{name: n{index}, labels: {{mokka.nvidia.com/sgpu-node: 'true'}}}}");
        format!("---\napiVersion: v1\nkind: Node\nmetadata: {metadata}\n")
    };
    match case {
        "declared" => inventory + &(0..SLOTS).map(node).collect::<String>(),
        "virtual-with-queue" => {
            inventory
                + "---\napiVersion: kueue.x-k8s.io/v1beta2\nkind: ClusterQueue\nmetadata: {name: q}"
        }
        _ => inventory,
    }
}

/// Measures a case from text to a settled cluster, with every status written.
fn measure(case: &str) -> Result<(), Box<dyn Error>> {
    let manifests = manifests(case);
    let started = Instant::now();
    let loaded = quotum_input::load_text(&[("fleet", &manifests)], &[]);
    let mut cluster = SimulatedCluster::new(loaded.scenario, None);
    cluster.run(None)?;
    let (elapsed, peak) = (started.elapsed(), peak::mebibytes());

    let lab = quotum_reconcile::Name::global("lab").key(quotum_api::Kind::SgpuInventory);
    let status = &cluster.object(&lab).ok_or("there is no inventory")?["status"];
    assert_eq!(status["usage"]["allocatedNodes"], if case == "unbound" { 0 } else { SLOTS });
    assert!(
        status["conditions"]
            .as_array()
            .is_some_and(|all| all.iter().all(|it| it["status"] == "True"))
    );
    println!("{SLOTS} slots, {case}: {elapsed:.2?}, peak {peak} MiB");
    Ok(())
}

/// Runs each case in a process of its own, so that each has its own peak of memory.
fn main() -> Result<(), Box<dyn Error>> {
    if let Some(case) = std::env::args().find(|argument| CASES.contains(&argument.as_str())) {
        return measure(&case);
    }
    for case in CASES {
        assert!(Command::new(std::env::current_exe()?).arg(case).status()?.success());
    }
    Ok(())
}
