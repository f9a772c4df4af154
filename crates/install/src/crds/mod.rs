//! CustomResourceDefinitions, generated from the wire types.
//!
//! To serve another kind, of any group, add it to [`Kind`] and to [`SERVED`].

mod columns;
mod rules;
mod schema;

use quotum_api::parts::Part;
use quotum_api::{Kind, grant, mokka};
use serde_json::{Value, json};

use crate::webhooks::client_config;
use crate::{Installation, object};

/// The label of the CRDs of quotum's own API, by which they can be applied alone beside another project's.
const OWN_API: &str = "quotum.dev/own-api";

/// Each kind that has a CRD, with the part that serves it and its short names.
const SERVED: &[(Part, Kind, &[&str])] = &[
    (Part::Admission, Kind::AdmissionCheck, &["ac"]),
    (Part::Admission, Kind::ClusterQueue, &["cq"]),
    (Part::Admission, Kind::Cohort, &["co"]),
    (Part::Admission, Kind::LocalQueue, &["queue", "queues", "lq"]),
    (Part::Admission, Kind::ResourceFlavor, &["flavor", "flavors", "rf"]),
    (Part::Admission, Kind::Topology, &["topo"]),
    (Part::Admission, Kind::WorkloadPriorityClass, &["wpc"]),
    (Part::Admission, Kind::Workload, &["kwl", "kueueworkload", "kueueworkloads"]),
    (Part::Admission, Kind::QuotaGrant, &[]),
    (Part::GpuQuota, Kind::GpuResourceQuota, &[]),
    (Part::Rightsizing, Kind::ResourceQuotaDescriptor, &["rqd"]),
    (Part::Bootstrap, Kind::KueueComponent, &[]),
    (Part::Fleet, Kind::SgpuInventory, &["sinv"]),
    (Part::Fleet, Kind::SgpuRackProfile, &["srprof"]),
    (Part::Fleet, Kind::SgpuRack, &["sgpur"]),
    (Part::Fleet, Kind::SgpuRuntimePolicy, &["srpol"]),
];

pub(crate) fn all(installation: &Installation) -> Vec<Value> {
    let served = SERVED.iter().filter(|(part, ..)| installation.has(*part));
    served.map(|(_, kind, short_names)| crd(installation, *kind, short_names)).collect()
}

/// The names of the CRDs that have a conversion webhook.
pub(crate) fn converted_names() -> Vec<String> {
    let kinds = SERVED.iter().map(|(_, kind, _)| *kind);
    kinds.filter(|kind| kind.needs_conversion_webhook()).map(name).collect()
}

fn name(kind: Kind) -> String {
    format!("{}.{}", kind.plural(), kind.group())
}

fn crd(installation: &Installation, kind: Kind, short_names: &[&str]) -> Value {
    // A Workload keeps its webhook even with one version, when it is never called. No apply could
    // remove it, since another manager owns its `caBundle`.
    let conversion = if kind.needs_conversion_webhook() {
        json!({"strategy": "Webhook", "webhook": {
            "conversionReviewVersions": ["v1"],
            "clientConfig": client_config(installation, "/convert"),
        }})
    } else {
        json!({"strategy": "None"})
    };
    let versions: Vec<_> =
        served_versions(installation, kind).iter().filter_map(|name| version(kind, name)).collect();
    let mut spec = json!({
        "group": kind.group(),
        "scope": if kind.is_namespaced() { "Namespaced" } else { "Cluster" },
        "names": {
            "kind": kind.name(),
            "listKind": format!("{kind}List"),
            "singular": kind.name().to_lowercase(),
            "plural": kind.plural(),
        },
        "conversion": conversion,
        "versions": versions,
    });
    if !short_names.is_empty() {
        spec["names"]["shortNames"] = json!(short_names);
    }
    if kind.group() == mokka::names::GROUP {
        spec["names"]["categories"] = json!(["mokka"]);
    }
    let mut crd = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &name(kind),
        json!({"spec": spec}),
    );
    if kind.group() == grant::GROUP {
        crd["metadata"]["labels"][OWN_API] = json!("true");
    }
    // An API server takes no CRD in a group of Kubernetes' own without this.
    if kind.group().ends_with(".k8s.io") {
        crd["metadata"]["annotations"]["api-approved.kubernetes.io"] = json!("unapproved");
    }
    crd
}

/// The versions that a kind's CRD lists. An API server keeps a cache for each version that a CRD lists, even one marked
/// as not served, and converts every write for it. Workloads are written too often to pay that unasked.
fn served_versions(installation: &Installation, kind: Kind) -> Vec<&'static str> {
    match kind {
        Kind::Workload if !installation.options.serve_v1beta1_workloads => vec![kind.version()],
        _ => kind.versions().to_vec(),
    }
}

fn version(kind: Kind, name: &str) -> Option<Value> {
    let schema = schema::of(kind, name)?;
    let is_stored = name == kind.version();
    let mut version = json!({"name": name, "served": true, "storage": is_stored});
    if !is_stored {
        version["deprecated"] = json!(true);
    }
    if schema["properties"].get("status").is_some() {
        version["subresources"] = json!({"status": {}});
    }
    let columns = columns::of(kind, name);
    if !columns.is_empty() {
        version["additionalPrinterColumns"] = json!(columns);
    }
    if kind == Kind::Workload && is_stored {
        version["selectableFields"] = json!([{"jsonPath": ".status.admission.clusterQueue"}]);
    }
    version["schema"] = json!({"openAPIV3Schema": schema});
    Some(version)
}
