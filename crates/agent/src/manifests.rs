//! One machine from files, with no cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use quotum_api::{Kind, Object};
use quotum_fleet::{Declared, Machine, Machines, Slot};
use quotum_input::{Manifest, fingerprint};
use tracing::warn;

use crate::outlet::{Hosts, Outlet};
use crate::{Manifests, Unusable};

/// How often the manifests are polled. Polling, unlike a notification, works on every file system and through swapped
/// links.
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// When each object was first read, which stands for its creation.
type Ages = BTreeMap<(Kind, String), Timestamp>;

/// Publishes the machine whenever the manifests change. A mistake in them ends the run only at the start. Later the
/// last good machine stays.
pub async fn follow(manifests: Manifests, outlet: Outlet) -> Result<()> {
    let (mut seen, mut ages) = (fingerprint(&manifests.paths), Ages::new());
    outlet.publish(&read(&manifests, &mut ages)?)?;
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let now = fingerprint(&manifests.paths);
        if std::mem::replace(&mut seen, now) != now {
            match read(&manifests, &mut ages) {
                Ok(hosts) => outlet.publish(&hosts)?,
                Err(error) => warn!("the GPUs stay as they were: {error:#}"),
            }
        }
    }
}

fn read(manifests: &Manifests, ages: &mut Ages) -> Result<Hosts> {
    let machines = declare((manifests.load)(&manifests.paths)?.manifests, ages)?.machines();
    for (policy, verdict) in &machines.rulings.verdicts {
        if let Err(fault) = verdict {
            warn!(policy, reason = fault.reason, "rejected: {}", fault.message);
        }
    }
    let machine = choose(&machines, manifests.slot.as_ref()).map_err(Unusable)?;
    let node = manifests.node.clone().unwrap_or_else(|| machine.slot.to_string().replace('/', "-"));
    Ok(Hosts::from([(node.into(), Arc::new(machine))]))
}

fn declare(manifests: Vec<Manifest>, ages: &mut Ages) -> Result<Declared> {
    const KINDS: [Kind; 3] = [Kind::SgpuInventory, Kind::SgpuRackProfile, Kind::SgpuRuntimePolicy];
    let (mut declared, earlier) = (Declared::default(), std::mem::take(ages));
    for Manifest { kind, mut value, .. } in
        manifests.into_iter().filter(|it| KINDS.contains(&it.kind))
    {
        let meta = &mut value["metadata"];
        let key = (kind, meta["name"].as_str().unwrap_or_default().to_owned());
        let created = earlier.get(&key).copied().unwrap_or_else(Timestamp::now);
        // With the name for a UID, GPUs are the same from one run to the next.
        for (field, default) in [("uid", key.1.clone()), ("creationTimestamp", created.to_string())]
        {
            if meta[field].is_null() {
                meta[field] = default.into();
            }
        }
        ages.insert(key, created);
        declared.observe(&Object::decode(kind, &value)?, None);
    }
    Ok(declared)
}

/// The machine in a slot, or in the first one. An error says why there is no such machine.
fn choose(machines: &Machines, slot: Option<&Slot>) -> Result<Machine, String> {
    let (name, inventory) = (machines.plan.iter())
        .find(|(name, _)| slot.is_none_or(|slot| slot.inventory == **name))
        .ok_or_else(|| match slot {
            Some(slot) => format!("the manifests have no SGPUInventory {}", slot.inventory),
            None => "the manifests have no SGPUInventory".into(),
        })?;
    if let Some(refusal) = &inventory.refusal {
        return Err(format!("the inventory {name} is refused: {}", refusal.message));
    }
    let ids = || inventory.groups.keys().cloned().collect::<Vec<_>>().join(", ");
    let (id, (_, group)) = (inventory.groups.iter())
        .find(|(id, _)| slot.is_none_or(|slot| slot.rack_group == **id))
        .ok_or_else(|| format!("the inventory {name} has no such group; it has {}", ids()))?;
    let group = group.as_ref().map_err(|fault| fault.message.clone())?;
    let at = |rack_index, node_index| Slot {
        inventory: name.clone(),
        rack_group: id.clone(),
        rack_index,
        node_index,
    };
    let (first, last) = (at(0, 0), at(group.racks - 1, group.profile.nodes_per_rack() - 1));
    let slot = slot.unwrap_or(&first);
    machines.get(slot).ok_or_else(|| format!("there is no slot {slot}; the last is {last}"))
}
