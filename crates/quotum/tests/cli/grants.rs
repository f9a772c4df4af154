//! QuotaGrants and scheduling policies in plans and in the report.

use serde_json::{Value, json};

use crate::Folder;

const GPU: &str = "nvidia.com/gpu";

fn kueue(kind: &str, metadata: Value, spec: Value) -> Value {
    json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec})
}

/// The ClusterQueues `research` with 8 GPUs, which reserves starts, and `vision` with none.
fn queues() -> Vec<Value> {
    let mut all = vec![kueue("ResourceFlavor", json!({"name": "h100"}), json!({}))];
    let policies = json!({"quotum.dev/reserve-after": "10s"});
    for (name, gpus, annotations) in [("research", 8, policies), ("vision", 0, json!({}))] {
        let flavors = json!([{"name": "h100", "resources": [{"name": GPU, "nominalQuota": gpus}]}]);
        let groups = json!([{"coveredResources": [GPU], "flavors": flavors}]);
        let spec = json!({"namespaceSelector": {}, "resourceGroups": groups});
        all.push(kueue("ClusterQueue", json!({"name": name, "annotations": annotations}), spec));
    }
    all
}

fn grant(name: &str, gpus: u32) -> Value {
    let spec = json!({
        "clusterQueue": "vision", "from": {"kind": "ClusterQueue", "name": "research"},
        "start": "2026-03-02T00:00:00Z", "end": "2026-03-09T00:00:00Z",
        "resources": [{"flavor": "h100", "name": GPU, "quantity": gpus}],
    });
    json!({"apiVersion": "quotum.dev/v1alpha1", "kind": "QuotaGrant", "metadata": {"name": name}, "spec": spec})
}

fn list(items: Vec<Value>) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

#[test]
fn a_plan_can_fail_on_a_rejected_grant() {
    let [fits, too_large] = [8, 80].map(|gpus| grant("paper", gpus).to_string());
    let folder = Folder::with(&[
        ("queues.json", &list(queues())),
        ("fits.json", &fits),
        ("large.json", &too_large),
    ]);
    folder.stdout("plan queues.json --change fits.json --fail-on rejected-grants");
    let mut command =
        folder.quotum("plan queues.json --change large.json --fail-on rejected-grants");
    let output = command.output().expect("quotum starts");
    let [printed, said] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert_eq!(output.status.code(), Some(1), "{said}");
    assert!(said.contains("1 QuotaGrant would be rejected"), "{said}");
    let why =
        "Would be rejected, and move no quota:\n  QuotaGrant paper: ClusterQueue research has 8 of";
    assert!(printed.contains(why), "{printed}");
}

/// The cells of each row of the report's table that has this title, as they are written in the page.
fn table<'a>(page: &'a str, title: &str) -> Vec<Vec<&'a str>> {
    let (_, after) = page.split_once(&format!("<h3>{title}</h3>")).expect("the title");
    let (table, _) = after.split_once("</table>").expect("a table");
    let cells = |row: &'a str| {
        let each =
            row.split("<td").skip(1).filter_map(|it| it.split_once('>')?.1.split_once("</td>"));
        each.map(|(text, _)| text).collect()
    };
    table.split("<tr>").skip(2).map(cells).collect()
}

#[test]
fn the_report_has_tables_of_policies_reserved_starts_and_grants_in_which_text_stays_text() {
    let (markup, as_text) = ("<script>x</script>&", "&#60;script&#62;x&#60;/script&#62;&#38;");
    // A grant whose time is over keeps the rejection that its status gives.
    let mut refused = grant("refused", 1);
    (refused["spec"]["start"], refused["spec"]["end"]) =
        (json!("2025-03-02T00:00:00Z"), json!("2025-03-09T00:00:00Z"));
    refused["metadata"]["uid"] = json!("refused");
    refused["status"] = json!({"phase": "Rejected", "conditions": [{
        "type": "Accepted", "status": "False", "reason": "Invalid", "message": markup,
        "lastTransitionTime": "2025-03-01T00:00:00Z",
    }]});
    let objects = list([queues(), vec![grant("paper", 8), refused]].concat());
    let log = format!(
        "name,queue,submit,duration,gpus,time_limit\nfirst,research,0,100,4,100\n{markup},research,1,50,8,50\n"
    );
    let folder = Folder::with(&[("objects.json", &objects), ("log.csv", &log)]);
    folder.stdout("simulate objects.json --trace log.csv --until 30s --report page.html");
    let page = std::fs::read_to_string(folder.0.path().join("page.html")).expect("the report");

    assert_eq!(table(&page, "Policies"), [["research", "reserve-after: 10s"]]);
    let all = "8 nvidia.com/gpu in h100";
    assert_eq!(
        table(&page, "Reserved starts"),
        [[as_text, "research", "2026-01-01T00:01:40Z", "reserve-after", all]]
    );
    let grants = table(&page, "Grants");
    let (start, end) = ("2026-03-02T00:00:00Z", "2026-03-09T00:00:00Z");
    assert_eq!(
        grants[0],
        ["paper", "vision", "ClusterQueue research", start, end, all, "Scheduled"]
    );
    assert_eq!(grants[1][6], format!("Rejected: {as_text}"));
    assert!(!page.contains("<script>x"));
}
