//! The annotations of scheduling policies.

use jiff::SignedDuration;

use crate::{QUEUES, brief, clean, manifests};

fn cohort(metadata: &str) -> String {
    format!(
        "apiVersion: kueue.x-k8s.io/v1beta2\nkind: Cohort\nmetadata: {{name: all, {metadata}}}\n"
    )
}

fn with_job(annotations: &str, of_pods: &str) -> String {
    format!(
        "{QUEUES}---
apiVersion: batch/v1
kind: Job
metadata:
  name: j
  namespace: vision
  labels: {{kueue.x-k8s.io/queue-name: training}}
  annotations: {{{annotations}}}
spec: {{template: {{metadata: {{annotations: {{{of_pods}}}}}, spec: {{restartPolicy: Never, containers: [{{name: a, image: b}}]}}}}}}
"
    )
}

/// The numbers of errors and warnings, and the messages.
fn outcome(text: &str) -> (usize, usize, String) {
    let loaded = manifests(text);
    (loaded.diagnostics.error_count(), loaded.diagnostics.warning_count(), brief(&loaded))
}

#[test]
fn each_annotation_is_known_where_it_belongs() {
    let all = "annotations: {quotum.dev/reserve-after: never, quotum.dev/order: fifo, quotum.dev/min-run-time: 0s, \
        quotum.dev/max-priority: '7', quotum.dev/victim-order: newest}";
    clean(manifests(&cohort(all)));
    clean(manifests(&QUEUES.replace("{name: research}", &format!("{{name: research, {all}}}"))));
    let job = with_job("quotum.dev/evictable: 'True', quotum.dev/checkpoint-every: 30m", "");
    let every = clean(manifests(&job)).manifests[3].checkpoint_every;
    assert_eq!(every, Some(SignedDuration::from_mins(30)));
}

#[test]
fn a_mistyped_policy_is_a_warning_in_a_file_and_from_a_cluster() {
    for origin in ["", "resourceVersion: '1', "] {
        for (annotation, hint) in [
            ("quotum.dev/order: sjf", "write `shortest-first` or `fifo`"),
            ("quotum.dev/min-run-time: -5m", "write a duration that is not negative"),
            ("quotum.dev/reserve-afer: 1h", "did you mean `quotum.dev/reserve-after`?"),
            ("quotum.io/order: fifo", "did you mean `quotum.dev/order`?"),
            ("quotum.dev/checkpoint-every: 1h", "belongs on a job, a pod or a Workload"),
        ] {
            let text = cohort(&format!("{origin}annotations: {{{annotation}}}"));
            let (errors, warnings, said) = outcome(&text);
            assert_eq!((errors, warnings), (0, 1), "{said}");
            assert!(said.contains("in.yaml:3:") && said.contains(hint), "{said}");
            assert_eq!(manifests(&text).scenario.manifests.len(), 1);
        }
    }
}

#[test]
fn a_number_without_quotes_is_refused_as_an_api_server_would() {
    let (errors, _, said) = outcome(&cohort("annotations: {quotum.dev/reserve-after: 24}"));
    assert!(errors == 1 && said.contains("put it in quotes"), "{said}");
}

#[test]
fn what_a_job_cannot_use_is_reported() {
    for (annotations, of_pods, counts, words) in [
        ("quotum.dev/min-run-time: 1h", "", (0, 1), "belongs on a ClusterQueue"),
        ("quotum.dev/evictable: maybe", "", (0, 1), "write `true` or `false`"),
        ("quotum.dev/checkpoint-every: often", "", (1, 0), "is not a duration"),
        ("quotum.dev/checkpoint-every: 0s", "", (1, 0), "must be above zero"),
        ("quotum.dev/checkpoint-evry: 1h", "", (1, 0), "`quotum.dev/checkpoint-every`?"),
        ("", "quotum.dev/checkpoint-every: 1h", (0, 1), "the Job's own"),
    ] {
        let (errors, warnings, said) = outcome(&with_job(annotations, of_pods));
        assert!((errors, warnings) == counts && said.contains(words), "{said}");
    }
}

#[test]
fn a_label_that_should_be_an_annotation_is_reported_and_the_other_way_round() {
    for (text, place) in [
        (cohort("labels: {quotum.dev/reserve-after: 1h}"), "metadata.annotations"),
        (with_job("kueue.x-k8s.io/max-exec-time-seconds: '60'", ""), "metadata.labels"),
    ] {
        let (errors, warnings, said) = outcome(&text);
        assert!((errors, warnings) == (0, 1) && said.contains(place), "{said}");
    }
}

#[test]
fn a_budget_that_cannot_be_read_is_a_warning_that_names_the_cause() {
    let good = "annotations: {quotum.dev/gpu-hours: '10,000 / Month', quotum.dev/over-budget: Hold, \
        quotum.dev/gpu-hour-weights: 'h100=2, t4=0.25', quotum.dev/last-budget-event: '{}'}";
    clean(manifests(&cohort(good)));
    for (annotation, words) in [
        ("gpu-hours: '10000'", "write a period after the number"),
        ("gpu-hours: 10.000/month", "thousands separator"),
        ("gpu-hours: 10/year", "so the budget holds nothing"),
        ("over-budget: stop", "write `warn`, `yield` or `hold`"),
        ("gpu-hour-weights: h100", "such as `h100=2,t4=0.25`"),
        ("gpu-hour: 10/day", "did you mean `quotum.dev/gpu-hours`?"),
    ] {
        let (errors, warnings, said) =
            outcome(&cohort(&format!("annotations: {{quotum.dev/{annotation}}}")));
        assert!((errors, warnings) == (0, 1) && said.contains(words), "{said}");
    }
}
