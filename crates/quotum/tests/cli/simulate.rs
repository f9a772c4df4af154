use insta_cmd::assert_cmd_snapshot;

use crate::Folder;

pub const QUEUE: &str = "\
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: h100}
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata: {name: research}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [nvidia.com/gpu]
    flavors:
    - name: h100
      resources: [{name: nvidia.com/gpu, nominalQuota: 8}]
";
const TRACE: &str =
    "queue,submit,duration,gpus\nresearch,0,2h,8\nresearch,30m,1h,4\nresearch,1h,1h,16\n";

fn folder() -> Folder {
    Folder::with(&[("queue.yaml", QUEUE), ("jobs.csv", TRACE)])
}

#[test]
fn the_json_summary() {
    assert_cmd_snapshot!(folder().quotum("simulate queue.yaml --trace jobs.csv -o json"));
}

#[test]
fn until_stops_with_jobs_under_way() {
    assert_cmd_snapshot!(
        folder().quotum("simulate . --trace jobs.csv --until 45m --start 2026-03-01")
    );
}

#[test]
fn objects_come_out_at_the_stored_version_and_can_be_read_again() {
    let objects = folder().stdout("simulate . --objects");
    assert!(objects.contains("v1beta2") && !objects.contains("v1beta1"), "{objects}");
    let again = Folder::with(&[("objects.yaml", &objects), ("jobs.csv", TRACE)]);
    assert_eq!(
        again.stdout("simulate . --trace jobs.csv"),
        folder().stdout("simulate . --trace jobs.csv")
    );
}

#[test]
fn every_mistake_is_reported_in_one_run() {
    let queue = QUEUE.replace("namespaceSelector", "namespaceSelecter").replace(": 8", ": 8 GPUs");
    let trace = TRACE.replace("research,30m", "reserch,30m").replace("2h", "2 hours");
    let folder = Folder::with(&[("queue.yaml", &queue), ("jobs.csv", &trace)]);
    assert_cmd_snapshot!(folder.quotum("simulate queue.yaml --trace jobs.csv"));
}

#[test]
fn a_fleet_past_its_limits_is_named_by_simulate_and_by_check() {
    let slot =
        |at| format!("{{index: {at}, pciAddress: '0000:{at:02}:00.0', rootComplex: 'pci0000:00'}}");
    let slots = (0..16).map(slot).collect::<Vec<_>>().join(", ");
    for (racks, nodes, words) in [(1, 1024, "at most 1 MiB"), (50_001, 2, "100002 nodes")] {
        let fleet = format!(
            "apiVersion: mokka.nvidia.com/v1alpha1
kind: SGPURackProfile
metadata: {{name: p}}
spec:
  rack: {{nodesPerRack: {nodes}}}
  node:
    gpus: {{count: 16, model: {{productName: G}}, memory: {{capacity: 1Gi}}, pci: {{}}}}
    topology: {{gpuSlots: [{slots}]}}
---
apiVersion: mokka.nvidia.com/v1alpha1
kind: SGPUInventory
metadata: {{name: lab}}
spec: {{rackGroups: [{{id: a, count: {racks}, profileRef: {{name: p}}}}]}}
"
        );
        for command in ["simulate .", "check ."] {
            let output = Folder::with(&[("fleet.yaml", &fleet)]).quotum(command).output().unwrap();
            let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            assert!(said.contains("SGPUInventory lab: ") && said.contains(words), "{said}");
        }
    }
}

#[test]
fn a_bad_duration_is_a_usage_error() {
    assert_cmd_snapshot!(folder().quotum("simulate . --until 90"));
}

#[test]
fn every_job_gets_a_row_whose_name_stays_text() {
    let trace = "name,user,queue,submit,duration,gpus,time_limit\n=1+1,ann,research,0,2h,8,3h\nnext,,research,30m,1h,4,\n";
    let folder = Folder::with(&[("queue.yaml", QUEUE), ("jobs.csv", trace)]);
    folder.stdout("simulate . --trace jobs.csv --until 150m --jobs fates.csv");
    assert_eq!(
        std::fs::read_to_string(folder.0.path().join("fates.csv")).unwrap(),
        "name,queue,user,gpus,submit,start,end,run_time,delay,evictions,interruptions,state,recorded_wait,time_limit,reason\n\
         '=1+1,research,ann,8,0,0,7200,7200,0,0,0,Finished,,10800,\n\
         next,research,,4,1800,7200,,1800,5400,0,0,Running,,,\n"
    );
}

#[test]
fn a_run_from_a_dump_says_what_the_dump_left_out() {
    let fair = "{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, manageJobsWithoutQueueName: true}";
    let first = Folder::with(&[("queue.yaml", QUEUE), ("config.yaml", fair), ("jobs.csv", TRACE)]);
    let dump = first.stdout("simulate . --trace jobs.csv --until 1h --objects");
    let second = Folder::with(&[("dump.yaml", &dump), ("config.yaml", fair)]);
    let said = |arguments| {
        ["rows of a job log", "a Configuration"].map(|it| second.stdout(arguments).contains(it))
    };
    assert_eq!([said("simulate dump.yaml"), said("simulate .")], [[true, true], [true, false]]);
}
