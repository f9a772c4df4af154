//! The certificate of the webhooks: made, rotated, injected, or supplied.

use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use anyhow::Result;
use jiff::{ToSpan, Zoned};
use k8s_openapi::ByteString;
use quotum_cluster::{Cluster, Options, wait_for};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair, date_time_ymd};
use serde_json::{Value, json};

use crate::fixture::{Fixture, NAMESPACE, PATIENCE, Replica};
use crate::service::get;
use crate::webhooks::kueue;

const SECRET: &str = "secret/quotum-webhook-cert";
const RELOADED: &str = "with another certificate";
const CONVERSION: &str = "/spec/conversion/webhook/clientConfig";
const COHORTS: &str = "crd/cohorts.kueue.x-k8s.io";
const MUTATING: &str = "mutatingwebhookconfiguration/quotum";
const VALIDATING: &str = "validatingwebhookconfiguration/quotum";

struct Pem {
    authority: String,
    certificate: String,
    key: String,
}

fn certificate_for_a_month() -> Result<Pem> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let mut server = CertificateParams::new(["127.0.0.1".to_owned()])?;
    let end = Zoned::now().date() + 1.month();
    server.not_after = date_time_ymd(end.year().into(), end.month() as u8, end.day() as u8);
    let key = KeyPair::generate()?;
    let certificate = server.signed_by(&key, &authority)?.pem();
    Ok(Pem { authority: authority.pem(), certificate, key: key.serialize_pem() })
}

fn encoded(text: &str) -> Value {
    json!(ByteString(text.into()))
}

fn put(cluster: &Cluster, object: &str, path: &str, value: Value) -> Result<()> {
    let patch = json!([{"op": "add", "path": path, "value": value}]).to_string();
    cluster.kubectl(&["patch", object, "-n", NAMESPACE, "--type=json", "-p", &patch]).map(drop)
}

fn found(cluster: &Cluster, object: &str, path: &str) -> Result<Value> {
    Ok(cluster.get_json(&[object, "-n", NAMESPACE])?.pointer(path).cloned().unwrap_or_default())
}

/// Makes a request that goes through mutation, validation and conversion.
fn call_webhooks(cluster: &Cluster) -> Result<()> {
    let queue = kueue("v1beta1", "ClusterQueue", "trial", json!({}));
    let trial = ["create", "--dry-run=server", "--validate=false", "-f-"];
    cluster.admin().run_with_input(&trial, &queue).map(drop)
}

/// Calls the webhooks for as long as `action` runs, and fails if any call does.
fn under_calls(
    fixture: &Fixture,
    replicas: &[Replica],
    action: impl Fn() -> Result<()>,
) -> Result<()> {
    let is_over = AtomicBool::new(false);
    thread::scope(|threads| {
        let caller = threads.spawn(|| {
            loop {
                let is_last = is_over.load(Ordering::Relaxed);
                for replica in replicas {
                    // An open connection would hide a certificate that is not trusted.
                    fixture.take_out_of_service(replica);
                    fixture.put_in_service(replica);
                }
                call_webhooks(fixture)?;
                if is_last {
                    return Ok(());
                }
            }
        });
        let outcome = action();
        is_over.store(true, Ordering::Relaxed);
        outcome.and(caller.join().expect("the caller does not panic"))
    })
}

#[test]
fn rotation_fails_no_request_and_then_all_is_quiet() -> Result<()> {
    let fixture = Fixture::install(Options::default(), json!({}))?;
    let ageing = certificate_for_a_month()?;
    let data = json!({"ca.crt": encoded(&ageing.authority), "tls.crt": encoded(&ageing.certificate), "tls.key": encoded(&ageing.key)});
    put(&fixture, SECRET, "/data", data.clone())?;
    let lease = json!({"holderIdentity": "another", "leaseDurationSeconds": 3600});
    let lease = json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "quotum", "namespace": NAMESPACE}, "spec": lease});
    fixture.apply(&lease.to_string())?;
    let replicas = [fixture.start_replica()?, fixture.start_replica()?];
    wait_for("the webhooks", PATIENCE, || call_webhooks(&fixture).map(|()| true))?;
    assert_eq!(found(&fixture, SECRET, "/data")?, data, "only the holder of the Lease rotates");

    let reloads = |times| replicas.iter().try_for_each(|it| it.wait_for_log(RELOADED, times));
    under_calls(&fixture, &replicas, || {
        put(&fixture, "lease/quotum", "/spec/holderIdentity", json!(""))?;
        reloads(1)?;
        assert_eq!(found(&fixture, SECRET, "/data/previous-tls.crt")?, data["tls.crt"]);
        put(&fixture, SECRET, "/data", json!({}))?;
        reloads(2)
    })?;

    let bundle = found(&fixture, MUTATING, "/webhooks/0/clientConfig/caBundle")?;
    for (object, client) in [(VALIDATING, "/webhooks/2/clientConfig"), (COHORTS, CONVERSION)] {
        let path = format!("{client}/caBundle");
        put(&fixture, object, &path, Value::Null)?;
        wait_for("the bundle to return", PATIENCE, || {
            Ok(found(&fixture, object, &path)? == bundle)
        })?;
    }

    // No object of this kind exists, so the API server never calls the Service.
    let checks = "crd/admissionchecks.kueue.x-k8s.io";
    let kueues =
        json!({"service": {"namespace": NAMESPACE, "name": "kueue-webhook-service", "port": 443}});
    put(&fixture, checks, CONVERSION, kueues.clone())?;
    thread::sleep(Duration::from_secs(1));
    let writes = fixture.writes()?;
    thread::sleep(Duration::from_secs(5));
    assert_eq!(fixture.writes()?, writes);
    assert_eq!(found(&fixture, checks, CONVERSION)?, kueues);
    Ok(())
}

#[test]
fn a_supplied_certificate_is_awaited_served_and_reloaded() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let settings =
        json!({"internalCertManagement": {"enable": false}, "webhook": {"certDir": folder.path()}});
    let fixture = Fixture::install(Options::default(), settings)?;
    let mut replica = fixture.spawn_replica()?;
    replica.wait_for_log("(webhook.certDir): tls.crt", 1)?;
    for probe in ["/readyz", "/readyz/webhooks"] {
        assert_eq!(get(replica.ports.health, probe)?.0, 503);
    }

    let flavor = kueue("v1beta2", "ResourceFlavor", "trial", json!({}));
    let call = || fixture.admin().run_with_input(&["create", "--dry-run=server", "-f-"], &flavor);
    for pem in [certificate_for_a_month()?, certificate_for_a_month()?] {
        for object in [MUTATING, VALIDATING] {
            let mut hooks = found(&fixture, object, "/webhooks")?;
            for hook in hooks.as_array_mut().into_iter().flatten() {
                hook["clientConfig"]["caBundle"] = encoded(&pem.authority);
            }
            put(&fixture, object, "/webhooks", hooks)?;
        }
        wait_for("calls to fail", PATIENCE, || Ok(call().is_err()))?;
        fs::write(folder.path().join("tls.crt"), pem.certificate)?;
        fs::write(folder.path().join("tls.key"), pem.key)?;
        replica.process.wait_until("calls to pass", PATIENCE, || call().map(|_| true))?;
    }
    replica.wait_until_ready()?;
    assert_eq!(fixture.kubectl(&["get", "secrets", "-A", "-oname"])?, "");
    Ok(())
}

#[test]
fn a_missing_permission_is_named_and_two_replicas_agree_once_it_is_granted() -> Result<()> {
    let fixture = Fixture::install(Options::default(), json!({}))?;
    let grant = |verbs| put(&fixture, "role/quotum-certificate", "/rules/0/verbs", verbs);
    grant(json!(["get"]))?;
    let mut replicas = [fixture.spawn_replica()?, fixture.spawn_replica()?];
    replicas[0].wait_for_log(r#"cannot list resource "secrets""#, 1)?;
    grant(json!(["get", "list", "watch"]))?;
    replicas[0].wait_for_log(r#"cannot update resource "secrets""#, 1)?;
    assert_eq!(get(replicas[0].ports.health, "/readyz/webhooks")?.0, 503);
    assert!(TcpStream::connect((Ipv4Addr::LOCALHOST, replicas[0].ports.webhook)).is_err());

    grant(json!(["get", "list", "watch", "update"]))?;
    replicas.iter_mut().try_for_each(Replica::wait_until_ready)?;
    let logs = replicas.each_ref().map(|it| it.process.log()).concat();
    assert_eq!(logs.matches("stored the webhook certificate").count(), 1, "{logs}");
    wait_for("the webhooks", PATIENCE, || call_webhooks(&fixture).map(|()| true))
}
