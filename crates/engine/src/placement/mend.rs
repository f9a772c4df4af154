//! Finding new places for the pods of lost nodes, and leaving every other pod where it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::choose::{Chooser, Start};
use super::gang::{Part, pods_by_leaf};
use super::layout::View;
use super::tally::Query;
use super::{Floor, Placement, Site};
use crate::{Admission, ResourceId, Shape};

/// Pods by leaf.
type Seats = BTreeMap<u32, u32>;

impl Floor {
    /// The admission must be charged. Absent if some pod has nowhere to go.
    pub fn mend(
        &mut self,
        shape: &Shape,
        admission: &Admission,
        lost: &[Site],
    ) -> Option<Vec<Placement>> {
        self.refresh();
        // A lost node may still look usable, as when its taint is tolerated for a time.
        let closed: Vec<_> = lost.iter().map(|site| (site.clone(), u32::MAX)).collect();
        let mut aside = vec![(vec![(ResourceId::PODS, 1)], closed)];
        self.set_aside(&aside[0].0, &aside[0].1, 1);
        let mended = admission.placements.iter().map(|old| {
            if !old.sites.iter().any(|(site, _)| lost.contains(site)) {
                return Some(old.clone());
            }
            let part =
                self.part(old.pod_set, shape.pod_sets().get(old.pod_set)?, admission).ok()??;
            let group = &shape.pod_sets()[old.pod_set].group;
            let is_kin = |it: &&Placement| {
                it.pod_set == old.pod_set
                    || (group.is_some()
                        && shape.pod_sets().get(it.pod_set).is_some_and(|it| it.group == *group))
            };
            let mut kin = admission.placements.iter().filter(is_kin).flat_map(|it| &it.sites);
            let anchor = kin.find(|(site, _)| !lost.contains(site)).map(|(site, _)| site);
            let anchor = anchor.map(|site| self.leaf_in(part.flavor, site));
            let mut mending = Mending { part, seats: Seats::new(), missing: 0, aside: &mut aside };
            mending.run(self, old, lost, anchor.map_or(Some(None), |leaf| leaf.map(Some))?)
        });
        let mended = mended.collect();
        aside.iter().for_each(|(size, sites)| self.set_aside(size, sites, -1));
        mended
    }
}

struct Mending<'a> {
    part: Part,
    seats: Seats,
    missing: u32,
    /// What has been set aside, for the caller to give back.
    aside: &'a mut Vec<(super::Size, Vec<(Site, u32)>)>,
}

impl Mending<'_> {
    /// `anchor` is the leaf of a pod that stays, from this pod set or its group.
    fn run(
        &mut self,
        floor: &mut Floor,
        old: &Placement,
        lost: &[Site],
        anchor: Option<u32>,
    ) -> Option<Placement> {
        for (site, count) in &old.sites {
            match lost.contains(site) {
                true => self.missing += count,
                false => {
                    *self.seats.entry(floor.leaf_in(self.part.flavor, site)?).or_default() += count
                }
            }
        }
        // Broken slices are made whole where they lie, from the innermost layer outwards.
        let layers = self.part.query.layers.clone();
        for (index, (depth, size)) in layers.iter().enumerate().rev() {
            let tree = &floor.layout(self.part.flavor)?.tree;
            let mut by_domain = Seats::new();
            for (leaf, pods) in &self.seats {
                *by_domain.entry(tree.ancestor(*leaf, *depth)).or_default() += pods;
            }
            let mut inner = layers[index + 1..].to_vec();
            inner.extend(inner.is_empty().then_some((tree.depth(), 1)));
            for (domain, pods) in by_domain {
                let short = u64::from(pods).next_multiple_of(*size) - u64::from(pods);
                self.add(
                    floor,
                    &inner,
                    Some((*depth, domain)),
                    short.min(self.missing.into()) as u32,
                )?;
            }
        }
        let tree = &floor.layout(self.part.flavor)?.tree;
        let within = match (self.part.start, anchor) {
            (Start::Required(depth), Some(leaf)) => Some((depth, tree.ancestor(leaf, depth))),
            _ => None,
        };
        self.add(floor, &layers, within, self.missing)?;
        let tree = &floor.layout(self.part.flavor)?.tree;
        Some(self.part.placement(tree, old.pod_set, &old.size, &Vec::from_iter(self.seats.clone())))
    }

    fn add(
        &mut self,
        floor: &mut Floor,
        layers: &[(usize, u64)],
        within: Option<(usize, u32)>,
        pods: u32,
    ) -> Option<()> {
        if pods == 0 {
            return Some(());
        }
        let query = Arc::new(Query { layers: layers.to_vec(), ..Query::clone(&self.part.query) });
        let (tree, tally) = floor.layout(self.part.flavor)?.tally(&query, View::Soon);
        let chooser = Chooser {
            tree,
            query: &query,
            counts: &tally.counts,
            led: None,
            start: self.part.start,
        };
        let slices = u64::from(pods).div_ceil(query.slice_size());
        let portions = match within {
            Some((depth, domain)) => chooser.choose_within(depth, domain, slices)?,
            None => chooser.choose(slices)?,
        };
        let leaves = pods_by_leaf(&portions, pods);
        let Placement { size, sites, .. } = self.part.placement(tree, 0, &query.size, &leaves);
        floor.set_aside(&size, &sites, 1);
        self.aside.push((size, sites));
        leaves.into_iter().for_each(|(leaf, pods)| *self.seats.entry(leaf).or_default() += pods);
        self.missing -= pods;
        Some(())
    }
}
