//! Races that random schedules meet too seldom. Each seed lands the writes in another order.

use jiff::{SignedDuration, Timestamp};
use quotum_api::Kind;
use quotum_reconcile::Change;
use serde_json::{Value, json};

use super::replica::{Replica, Role};
use super::server::{Server, key_of};
use super::users::{accepted, ready};
use super::{CALM, Storm};
use crate::cluster::{kueue, object, queue};
use crate::racks::{self, HOST};
use crate::{fleet, lost_nodes};

pub fn settled(seed: u64, role: Role, objects: impl IntoIterator<Item = Value>) -> Storm {
    let mut storm = Storm::new(seed, false);
    storm.server = Server::new(storm.server.now);
    storm.users.features.gpu_quota = false;
    storm.replicas = vec![Replica::new(role, &Default::default(), &storm.server)];
    objects.into_iter().for_each(|it| storm.server.create(it));
    storm.settle().expect("a calm start");
    storm
}

#[test]
fn a_node_that_returns_stays_booked_until_the_move_from_it_is_written() {
    let node = |name| accepted(ready(racks::node(name, "r", 2)));
    let workload = |name| accepted(lost_nodes::workload(name, 1));
    for seed in 0..8 {
        let queues = [
            queue("q", 9),
            kueue("LocalQueue", "q", json!({"clusterQueue": "q"})),
            object("v1", "Namespace", "default", json!({})),
        ];
        let settings = queues.into_iter().chain(racks::levels(&[HOST])).map(accepted);
        let mut storm =
            settled(seed, Role::Admission, settings.chain([node("a"), workload("first")]));

        let Storm { server, replicas, .. } = &mut storm;
        server.create(node("b"));
        server.change(&key_of(&node("a")), Change::Delete);
        replicas[0].read(server, |_| usize::MAX);
        replicas[0].act(server, 16, server.now);
        [node("a"), workload("second")].into_iter().for_each(|it| server.create(it));
        storm.settle_for(SignedDuration::from_secs(5)).unwrap();
        assert!(storm.server.all(Kind::Workload).all(|it| it["status"]["admission"].is_object()));
    }
}

#[test]
fn a_node_stays_claimed_while_the_creation_of_an_unwanted_rack_may_land() {
    let node = |name| accepted(ready(fleet::node(name, "a")));
    let inventory = |racks| accepted(fleet::lab(racks));
    for seed in 0..40 {
        let objects = [accepted(fleet::profile(1)), inventory(1), node("a"), node("b")];
        let mut storm = settled(seed, Role::Fleet, objects);

        let Storm { server, replicas, rng, .. } = &mut storm;
        server.change(&key_of(&inventory(2)), Change::Patch(inventory(2)));
        replicas[0].read(server, |_| usize::MAX);
        replicas[0].act(server, 16, Timestamp::MIN);
        replicas[0].fly(server, rng, 1.0);
        replicas[0].take_answers();
        server.change(&key_of(&inventory(1)), Change::Patch(inventory(1)));
        server.change(&key_of(&node("a")), Change::Delete);
        server.now += SignedDuration::from_secs(1);
        replicas[0].read(server, |_| usize::MAX);
        replicas[0].act(server, 16, Timestamp::MIN);
        replicas[0].fly(server, rng, 0.0);
        storm.settle_for(CALM).unwrap();
        let racks = storm.server.all(Kind::SgpuRack);
        let bound: Vec<_> = racks.map(|it| &it["spec"]["nodes"][0]["nodeRef"]["name"]).collect();
        assert_eq!(bound, ["b"]);
    }
}
