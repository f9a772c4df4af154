//! Finding new places for the pods of lost nodes, and leaving every other pod where it is.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::choose::{Chooser, Start};
use super::gang::{Part, pods_by_leaf};
use super::layout::View;
use super::tally::Query;
use super::{Domain, Floor, Placement, Size};
use crate::{Admission, ResourceId, Shape};

/// Pods by leaf.
type Seats = BTreeMap<u32, u32>;
/// Room that has been set aside, and has to be given back.
type Aside = Vec<(Size, Vec<(Domain, u32)>)>;

impl Floor {
    /// The admission must be charged. Absent if some pod has nowhere to go.
    pub fn mend(
        &mut self,
        shape: &Shape,
        admission: &Admission,
        lost: &[Domain],
    ) -> Option<Vec<Placement>> {
        self.refresh();
        // A lost node may still look usable, as when it has room for some of the pods.
        let closed: Vec<_> = lost.iter().map(|site| (site.clone(), u32::MAX)).collect();
        let mut aside = vec![(vec![(ResourceId::PODS, 1)], closed)];
        self.set_aside(&aside[0].0, &aside[0].1, 1);
        let regrouped = self.regroup(shape, admission, lost, &mut aside);
        let mended = regrouped.and_then(|regrouped| {
            let mended = admission.placements.iter().map(|old| {
                let afresh = regrouped.iter().find(|it| it.pod_set == old.pod_set).cloned();
                afresh.or_else(|| self.mend_pod_set(shape, admission, old, lost, &mut aside))
            });
            mended.collect()
        });
        aside.iter().for_each(|(size, sites)| self.set_aside(size, sites, -1));
        mended
    }

    /// Places afresh each leader and its workers of whom no pod is left to hold them together.
    fn regroup(
        &mut self,
        shape: &Shape,
        admission: &Admission,
        lost: &[Domain],
        aside: &mut Aside,
    ) -> Option<Vec<Placement>> {
        let sites_of = |pod_set: usize| {
            admission
                .placements
                .iter()
                .filter(move |it| it.pod_set == pod_set)
                .flat_map(|it| &it.domains)
        };
        let mut placements = Vec::new();
        for mut part in self.gang(shape, admission).ok()??.0 {
            let Some(leader) = &part.leader else { continue };
            let mut sites = sites_of(part.pod_set).chain(sites_of(leader.pod_set)).peekable();
            if sites.peek().is_none() || !sites.all(|(site, _)| lost.contains(site)) {
                continue;
            }
            // Pods that have finished keep their places in the assignment.
            part.count = sites_of(part.pod_set).fold(0, |sum, (_, pods)| pods.saturating_add(sum));
            let first = placements.len();
            self.place_part(&part, View::Soon, &mut placements)?;
            for Placement { size, domains: sites, .. } in &placements[first..] {
                self.set_aside(size, sites, 1);
                aside.push((size.clone(), sites.clone()));
            }
        }
        Some(placements)
    }

    fn mend_pod_set(
        &mut self,
        shape: &Shape,
        admission: &Admission,
        old: &Placement,
        lost: &[Domain],
        aside: &mut Aside,
    ) -> Option<Placement> {
        if !old.domains.iter().any(|(site, _)| lost.contains(site)) {
            return Some(old.clone());
        }
        let set = shape.pod_sets().get(old.pod_set)?;
        let part = self.part(old.pod_set, set, admission).ok()??;
        let is_kin = |it: &&Placement| {
            it.pod_set == old.pod_set
                || (set.group.is_some()
                    && shape.pod_sets().get(it.pod_set).is_some_and(|it| it.group == set.group))
        };
        let mut kin = admission.placements.iter().filter(is_kin).flat_map(|it| &it.domains);
        let anchor = match kin.find(|(site, _)| !lost.contains(site)) {
            Some((site, _)) => Some(self.leaf_in(part.flavor, site)?),
            None => None,
        };
        Mending { part, seats: Seats::new(), missing: 0, aside }.run(self, old, lost, anchor)
    }
}

struct Mending<'a> {
    part: Part,
    seats: Seats,
    missing: u32,
    aside: &'a mut Aside,
}

impl Mending<'_> {
    /// `anchor` is the leaf of a pod that stays, from this pod set or its group.
    fn run(
        &mut self,
        floor: &mut Floor,
        old: &Placement,
        lost: &[Domain],
        anchor: Option<u32>,
    ) -> Option<Placement> {
        for (site, count) in &old.domains {
            match lost.contains(site) {
                true => self.missing += count,
                false => {
                    *self.seats.entry(floor.leaf_in(self.part.flavor, site)?).or_default() += count;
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
        let Placement { size, domains: sites, .. } =
            self.part.placement(tree, 0, &query.size, &leaves);
        floor.set_aside(&size, &sites, 1);
        self.aside.push((size, sites));
        leaves.into_iter().for_each(|(leaf, pods)| *self.seats.entry(leaf).or_default() += pods);
        self.missing -= pods;
        Some(())
    }
}
