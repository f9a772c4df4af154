//! What makes a QuotaGrant invalid.

use std::collections::HashSet;

use super::NEGATIVE;
use crate::Quantity;
use crate::grant::{GrantSourceKind, MAX_RESOURCES, QuotaGrantSpec};
use crate::place::Place;
use crate::shape::Shape;

/// Checks the schema's limits too, since a salvaged object has not passed those.
pub(super) fn check(at: Place, spec: &QuotaGrantSpec) {
    at.field("clusterQueue").require_shape(&spec.cluster_queue, Shape::DnsSubdomain);
    if let Some(source) = &spec.from {
        let at = at.field("from.name");
        at.require_shape(&source.name, Shape::DnsSubdomain);
        at.require(
            source.kind != GrantSourceKind::ClusterQueue || source.name != spec.cluster_queue,
            "must not be the ClusterQueue that gets the quota",
        );
    }
    at.field("end").require(spec.end.0 > spec.start.0, "must be after the start");
    at.field("leadTime").require(!spec.lead_time.0.is_negative(), NEGATIVE);
    let (at, mut seen) = (at.field("resources"), HashSet::new());
    if !(1..=MAX_RESOURCES).contains(&spec.resources.len()) {
        at.fail(format!("needs 1 to {MAX_RESOURCES} entries"));
    }
    for (at, it) in at.items(&spec.resources) {
        at.field("flavor").require_shape(&it.flavor, Shape::DnsSubdomain);
        at.field("flavor").require_new(format!("{}/{}", it.flavor, it.name), &mut seen);
        at.field("name").require_shape(&it.name, Shape::LabelName);
        at.field("quantity").require(it.quantity > Quantity::ZERO, "must be above 0");
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{Kind, Object, accept, validate};

    fn gpus(flavor: &str, quantity: i64) -> Value {
        json!({"flavor": flavor, "name": "nvidia.com/gpu", "quantity": quantity})
    }

    fn grant() -> Value {
        let spec = json!({
            "clusterQueue": "vision", "from": {"kind": "Cohort", "name": "vision"},
            "start": "2026-03-02T00:00:00Z", "end": "2026-03-09T00:00:00Z",
            "resources": [gpus("h100", 256), gpus("a100", 1)],
        });
        json!({"apiVersion": "quotum.dev/v1alpha1", "kind": "QuotaGrant", "metadata": {"name": "g"}, "spec": spec})
    }

    #[test]
    fn the_lead_time_is_a_day_by_default() {
        assert_eq!(accept(grant()).unwrap().unwrap().value["spec"]["leadTime"], "24h");
    }

    #[test]
    fn each_mistake_is_reported_once_for_a_file_and_for_the_controller() {
        let many: Vec<_> = (0..17).map(|it| gpus(&format!("f{it}"), 1)).collect();
        for (field, value, path) in [
            ("end", json!("2026-03-02T01:00:00+01:00"), "spec.end"),
            ("clusterQueue", json!("Vision"), "spec.clusterQueue"),
            ("from", json!({"kind": "ClusterQueue", "name": "vision"}), "spec.from.name"),
            ("leadTime", json!("-1d"), "spec.leadTime"),
            ("resources", json!([]), "spec.resources"),
            ("resources", json!(many), "spec.resources"),
            ("resources", json!([gpus("a", 0)]), "spec.resources[0].quantity"),
            ("resources", json!([gpus("a", 1), gpus("a", 2)]), "spec.resources[1].flavor"),
        ] {
            let mut document = grant();
            document["spec"][field] = value;
            let object = Object::decode(Kind::QuotaGrant, &document).unwrap();
            for problems in [validate(&object), accept(document).unwrap_err()] {
                let paths: Vec<_> = problems.iter().map(|it| it.path.to_string()).collect();
                assert_eq!(paths, [path]);
            }
        }
    }
}
