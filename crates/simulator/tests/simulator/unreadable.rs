//! Objects that an API server has accepted, and that quotum can read only in part.

use jiff::Timestamp;
use quotum_api::{Kind, Object};
use quotum_control::Control;
use quotum_reconcile::Name;
use serde_json::{Value, json};

use crate::cluster::*;

/// Why a Workload waits when one of the objects that it depends on has this in its spec.
fn why_it_waits(bad_kind: Kind, bad: &Value) -> Option<String> {
    let pod_set =
        json!({"name": "main", "count": 1, "template": {"spec": pod_spec(json!({GPU: 1}))}});
    let in_namespace = |doc: Doc| doc.with(json!({"metadata": {"namespace": "default"}}));
    let docs = [
        (Kind::Namespace, object("v1", "Namespace", "default", json!({}))),
        (Kind::ResourceFlavor, kueue("ResourceFlavor", "h100", json!({}))),
        (Kind::ClusterQueue, queue("q", 1)),
        (Kind::LocalQueue, in_namespace(kueue("LocalQueue", "q", json!({"clusterQueue": "q"})))),
        (
            Kind::Workload,
            in_namespace(kueue("Workload", "w", json!({"queueName": "q", "podSets": [pod_set]}))),
        ),
    ];
    let mut control = Control::new(Default::default(), Timestamp::UNIX_EPOCH);
    for (kind, doc) in docs {
        let doc = if kind == bad_kind { doc.spec(bad.clone()) } else { doc };
        let (object, problem) = Object::salvage(kind, &doc.0.to_string()).expect("some of it");
        control.observe(&object, problem.as_ref());
    }
    control.lead();
    control.decide(&|| true);
    let id = control.workloads().id_of(&Name::new("default", "w")).expect("a Workload");
    control.explain(id).map(|it| it.message)
}

#[test]
fn a_flavor_or_a_local_queue_that_is_read_in_part_admits_nothing() {
    assert_eq!(why_it_waits(Kind::ResourceFlavor, &json!({})), None);
    let without_taints = why_it_waits(Kind::ResourceFlavor, &json!({"nodeTaints": 7}));
    assert!(
        without_taints
            .unwrap()
            .starts_with("ClusterQueue q admits nothing: ResourceFlavor \"h100\" cannot be read")
    );
    let without_policy = why_it_waits(Kind::LocalQueue, &json!({"stopPolicy": "HoldForAWhile"}));
    assert_eq!(without_policy.as_deref(), Some("LocalQueue default/q is on hold"));
}
