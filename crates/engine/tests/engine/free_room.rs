//! The index of free room answers as a scan of every node would.

use std::cmp::Reverse;

use quotum_engine::{Amount, Engine, FlavorResource, Node, PodAccounting, ResourceId, Size};

use crate::for_each_seed;

fn roomiest(
    engine: &Engine,
    of: FlavorResource,
    size: &Size,
    suits: fn(&Node) -> bool,
) -> Vec<(String, i64)> {
    let nodes = engine.nodes().filter(|it| {
        engine.flavor_spec(of.flavor).includes(it.node) && it.node.is_usable && suits(it.node)
    });
    let room = nodes.filter_map(|node| {
        let pods = size.iter().map(|(it, each)| node.free(*it).get() as i64 / each).min()?;
        (pods > 0).then(|| (node.name.to_string(), pods))
    });
    let mut all: Vec<_> = room.collect();
    all.sort_by_key(|(_, pods)| Reverse(*pods));
    all
}

fn free_on_nodes(engine: &Engine, wanted: &[FlavorResource]) -> Amount {
    let most = engine.nodes().filter(|it| it.node.is_usable).filter_map(|node| {
        let included = wanted.iter().filter(|it| engine.flavor_spec(it.flavor).includes(node.node));
        included.map(|it| node.free(it.resource).max(Amount::ZERO)).max()
    });
    most.sum()
}

/// Cordons a node, uncordons one, halves one, removes one or brings one back, by turns.
fn change_a_node(engine: &mut Engine, step: usize) {
    let found = engine.nodes().nth(step % 2).map(|it| (it.name.clone(), it.node.clone()));
    let Some((name, mut node)) = found else { return };
    match step % 5 {
        0 | 1 => node.is_usable ^= true,
        2 => node.allocatable.iter_mut().for_each(|(_, amount)| *amount /= 2),
        _ => engine.set_node(&name, None),
    }
    if step % 5 != 3 {
        engine.set_node(&name, Some(node.into()));
    }
}

#[test]
fn the_roomiest_nodes_and_the_free_total_are_those_of_a_scan() {
    for_each_seed(200, |generator| {
        let mut generator = generator.with_nodes();
        let mut world = generator.world();
        world.is_audited = false;
        for step in 0..30 {
            generator.step(&mut world);
            world.settle();
            let (engine, all) = (&mut world.engine, &world.flavor_resources);
            let of = all[step % all.len()];
            let flavors = [of.flavor];
            let size = vec![(ResourceId::PODS, 1), (of.resource, 1 + step as i64 % 3)];
            if step % 7 == 0 {
                engine.charge_node(&format!("n{}", step % 4), PodAccounting::Foreign, &size, 1);
            }
            change_a_node(engine, step);
            let is_in_rack: fn(&Node) -> bool =
                |it| it.labels.get("rack").is_some_and(|it| it == "0");
            for suits in [|_: &Node| true, is_in_rack] {
                let found = engine.roomiest_nodes(&flavors, &size, suits);
                let found: Vec<_> = found.map(|(name, pods)| (name.to_string(), pods)).collect();
                assert_eq!(found, roomiest(engine, of, &size, suits));
            }
            for wanted in [&[of][..], all] {
                assert_eq!(engine.free_on_nodes(wanted), free_on_nodes(engine, wanted));
            }
        }
    });
}
