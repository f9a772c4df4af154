//! A control plane for programs in other languages, such as the Python in `tests/harness`.
//!
//! It prints one line of JSON that says where its files are. It then reads one command from each
//! line of its input, and answers each with a line of JSON. It stops when its input closes.

use std::io::{self, Write};

use anyhow::{Result, bail};
use quotum_cluster::{Cluster, Options, Tool, free_port};
use serde_json::{Value, json};

fn main() -> Result<()> {
    let mut cluster = Cluster::start(Options::default())?;
    let mut output = io::stdout();
    writeln!(output, "{}", describe(&cluster))?;
    for command in io::stdin().lines() {
        let answer = match run(&mut cluster, &command?) {
            Ok(result) => json!({"result": result}),
            Err(error) => json!({"error": format!("{error:#}")}),
        };
        writeln!(output, "{answer}")?;
    }
    Ok(())
}

fn describe(cluster: &Cluster) -> Value {
    let (certificate, key) = cluster.server_certificate();
    json!({
        "folder": cluster.folder(),
        "kubeconfig": cluster.kubeconfig(),
        "kubectl": cluster.tools().path(Tool::Kubectl),
        "serverCertificate": certificate,
        "serverKey": key,
    })
}

fn run(cluster: &mut Cluster, command: &str) -> Result<Value> {
    match command.split_whitespace().collect::<Vec<_>>()[..] {
        ["free-port"] => return Ok(json!(free_port()?)),
        ["count-writes"] => return Ok(json!(cluster.writes()?)),
        ["kubeconfig-for", namespace, account] => {
            return Ok(json!(cluster.kubeconfig_for(namespace, account)?));
        }
        ["restart-etcd"] => cluster.restart_etcd()?,
        ["restart-api-server"] => cluster.restart_api_server()?,
        ["start-controller-manager"] => cluster.start_controller_manager()?,
        ["freeze-controller-manager"] => cluster.controller_manager()?.freeze()?,
        ["resume-controller-manager"] => cluster.controller_manager()?.resume()?,
        ["keep-folder"] => cluster.keep_folder(),
        _ => bail!("`{command}` is not a command"),
    }
    Ok(Value::Null)
}
