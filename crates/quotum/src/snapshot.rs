//! `quotum snapshot`.

use anyhow::Result;
use quotum_answers::Unlisted;
use quotum_api::annotations::{LEDGER, OMITS, USAGE_HISTORY};
use quotum_api::config::Configuration;
use quotum_api::{Kind, Object};
use quotum_client::Remote;
use quotum_input::{Omission, Scenario, UNLISTED_KINDS};
use quotum_reconcile::Watch;
use serde_json::Value;

use crate::output::{Format, print_data, tell};
use crate::source::Connection;

/// The selector that leaves out the ledger's pages, which are large and which only `usage` reads.
const WITHOUT_PAGES: &str = "quotum.dev/ledger notin (page,damaged)";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum snapshot > cluster.yaml
  quotum snapshot -o json | quotum plan - --change queues/")]
pub struct Args {
    #[command(flatten)]
    connection: Connection,
    /// How to print the objects
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

pub fn run(Args { connection, output }: Args) -> Result<()> {
    let (remote, home) = (connection.open()?, &connection.controller_namespace);
    let mut list = take(&remote, home, None)?;
    if let Some(items) = list["items"].as_array_mut()
        && items.iter().any(|it| !it["metadata"]["labels"][LEDGER].is_null())
    {
        let mut pages = remote.list_labelled(Kind::ConfigMap, home, &format!("{LEDGER}=page"))?;
        pages.iter_mut().for_each(quotum_answers::strip);
        items.append(&mut pages);
    }
    let unlisted = list["metadata"]["annotations"][UNLISTED_KINDS].as_str().unwrap_or_default();
    let unlisted = unlisted.split_terminator(',').map(Into::into).collect();
    Unlisted::of(&Scenario { unlisted, ..Scenario::default() }).require_queues()?;
    print_data(&list, output)
}

/// Lists every object that an answer may depend on. The list names the kinds that could not be listed, either in the
/// whole cluster or else in `only_namespace`.
pub fn take(remote: &Remote, home: &str, only_namespace: Option<&str>) -> Result<Value> {
    let (mut list, mut failures) = (remote.list(&[], None)?, Vec::new());
    let mut read = |kind: Kind, namespace: Option<&str>| {
        let watches = match kind {
            Kind::ConfigMap => [Watch::in_own_namespace(kind, WITHOUT_PAGES)],
            _ => [Watch::all(kind)],
        };
        let mut listed = remote.list(&watches, namespace);
        if listed.is_err()
            && kind.is_namespaced()
            && namespace.is_none()
            && only_namespace.is_some()
        {
            listed = remote.list(&watches, only_namespace);
        }
        match listed {
            Ok(mut list) => serde_json::from_value::<Vec<Value>>(list["items"].take()),
            Err(error) => {
                failures.push((kind.name(), error));
                Ok(Vec::new())
            }
        }
    };
    let mut config_maps = read(Kind::ConfigMap, Some(home))?;
    let mut items = Vec::new();
    for kind in quotum_answers::QUEUE_KINDS {
        items.extend(read(kind, None)?);
    }
    // Few readers may list these kinds, and an answer does not need them.
    let optional = |kind: Option<Kind>, namespace| {
        let list = kind.and_then(|it| remote.list(&[Watch::all(it)], namespace).ok());
        list.and_then(|it| it["items"].as_array().cloned()).unwrap_or_default()
    };
    let mut stored = quotum_answers::configuration_among(&config_maps, &items);
    if quotum_answers::configuration_among(&config_maps, &[]).is_empty() {
        let has_component = !optional(Some(Kind::KueueComponent), None).is_empty();
        let operators = optional((!has_component).then_some(Kind::OperatorConfig), None);
        stored = quotum_answers::configuration_among(&operators, &items);
        if !has_component && quotum_answers::configuration_among(&operators, &[]).is_empty() {
            list["metadata"]["annotations"][OMITS] =
                Omission::write(&[Omission::UnfoundConfiguration]).into();
        }
    }
    // A Kueue that quotum has taken over from keeps its Deployment, whose flags no longer count.
    if config_maps.iter().all(|it| it["metadata"]["name"] != "quotum") {
        let deployments = optional(Kind::of("apps/v1", "Deployment"), Some(home));
        quotum_answers::add_feature_gates(&mut stored, &deployments);
    }
    let configuration = match stored.first().map(|it| Object::decode(Kind::Configuration, it)) {
        Some(Ok(Object::Configuration(it))) => *it,
        _ => Configuration::default(),
    };
    let watches = quotum_install::watches(&configuration);
    for kind in quotum_answers::other_snapshot_kinds(&watches) {
        items.extend(read(kind, None)?);
    }
    // This bears on quota only where there is a `Kueue` component.
    if items.iter().any(|it| it["apiVersion"] == Kind::KueueComponent.api_version()) {
        items.extend(read(Kind::OperatorCondition, None)?);
    }
    config_maps.retain(|it| {
        [USAGE_HISTORY, LEDGER].iter().any(|key| !it["metadata"]["labels"][key].is_null())
    });
    items.append(&mut config_maps);
    items.iter_mut().for_each(quotum_answers::strip);
    list["items"] = stored.into_iter().chain(items).collect();
    if let Some((_, first)) = failures.first() {
        let kinds: Vec<_> = failures.iter().map(|(kind, _)| *kind).collect();
        tell(&format!("warning: {first:#}"));
        if kinds.len() > 1 {
            tell(&format!("warning: nor can these kinds be listed: {}", kinds[1..].join(", ")));
        }
        list["metadata"]["annotations"][UNLISTED_KINDS] = kinds.join(",").into();
    }
    Ok(list)
}
