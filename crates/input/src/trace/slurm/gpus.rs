//! The GPUs in Slurm's lists of resources.

use std::num::NonZeroU32;

use quotum_api::MILLI_PER_GPU;
use quotum_api::tensor_fusion::mig_slices_of;

use crate::trace::ModelGpus;
use crate::trace::names::label_value;

/// The count of MPS that makes one GPU, since sites set it up as a percentage.
const MPS_PER_GPU: i64 = 100;
/// Older versions of Slurm store the hash of the word `gpu` in its place.
const GPU_HASH: &str = "7696487";

#[derive(Default)]
pub struct Gpus<'t> {
    /// The thousandths of GPUs, rounded down so that all slices of one fit in it.
    pub milli: i64,
    /// The whole GPUs and the slices.
    pub devices: i64,
    /// The model of each entry, which may be empty, with its parts and how many of those make a GPU.
    pub(super) entries: Vec<(&'t str, i64, i64)>,
    pub nodes: Option<u32>,
    pub part: Option<Part>,
}

/// A way of holding less than a GPU.
#[derive(Clone, Copy)]
pub enum Part {
    MigSlice,
    Mps,
    /// Shards, when it is not known how many make a GPU.
    UnknownShards,
}

/// The counts of one trackable resource.
#[derive(Default)]
struct Counts<'t> {
    by_type: Vec<(&'t str, i64)>,
    /// The entry without a type, which includes those with one.
    total: i64,
}

impl<'t> Counts<'t> {
    /// The count of each type, and the rest of the total under an empty one.
    fn into_types(mut self) -> Vec<(&'t str, i64)> {
        let rest = self.total - self.by_type.iter().map(|(_, count)| count).sum::<i64>();
        self.by_type.push(("", rest));
        self.by_type.retain(|(_, count)| *count > 0);
        self.by_type
    }
}

impl<'t> Gpus<'t> {
    /// Reads trackable resources, such as `cpu=8,gres/gpu:h100=4,gres/gpu=4`.
    pub fn in_tres(list: &'t str, shards_per_gpu: Option<NonZeroU32>) -> Option<Self> {
        let mut gpus = Self::default();
        let [mut devices, mut shards, mut mps] = <[Counts; 3]>::default();
        for entry in list.split(',').filter(|_| !list.is_empty()) {
            let (name, count) = entry.trim().split_once('=')?;
            let (name, kind) = name.split_once(':').unwrap_or((name, ""));
            let count = count.parse::<u32>().ok();
            let counts = match name {
                "gres/gpu" => &mut devices,
                "gres/shard" => &mut shards,
                "gres/mps" => &mut mps,
                "node" => {
                    gpus.nodes = count;
                    continue;
                }
                _ => continue,
            };
            match kind {
                "" => counts.total = count?.into(),
                _ => counts.by_type.push((kind, count?.into())),
            }
        }
        let [devices, shards, mps] = [devices, shards, mps].map(Counts::into_types);
        if !devices.is_empty() {
            devices.into_iter().for_each(|(kind, count)| gpus.add_devices(kind, count));
        } else if shards.is_empty() {
            gpus.part = (!mps.is_empty()).then_some(Part::Mps);
            mps.into_iter().for_each(|(kind, count)| gpus.add(kind, count, MPS_PER_GPU));
        } else if let Some(all) = shards_per_gpu {
            shards.into_iter().for_each(|(kind, count)| gpus.add(kind, count, all.get().into()));
        } else {
            gpus.part = Some(Part::UnknownShards);
        }
        Some(gpus)
    }

    /// Reads generic resources, such as `gpu:v100:2`. A count is multiplied by `nodes` unless it is the job's.
    pub fn in_gres(list: &'t str, nodes: u32) -> Self {
        let mut gpus = Self::default();
        for entry in list.split(',').filter_map(|it| it.split('(').next()) {
            let factor = if entry.starts_with("PER_JOB") { 1 } else { i64::from(nodes) };
            let mut words =
                entry.split([':', '=']).skip_while(|it| !["gpu", GPU_HASH].contains(it));
            if words.next().is_some() {
                let (kind, count) = match (words.next().unwrap_or("1"), words.next()) {
                    (kind, Some(count)) => (kind, count.parse::<u16>().unwrap_or(1)),
                    (word, None) => word.parse().map_or((word, 1), |count| ("", count)),
                };
                gpus.add_devices(kind, i64::from(count) * factor);
            }
        }
        gpus
    }

    fn add_devices(&mut self, kind: &'t str, count: i64) {
        if count > 0 {
            self.devices = self.devices.saturating_add(count);
            self.part = self.part.or(mig_slice(kind).map(|_| Part::MigSlice));
            self.add(kind, count, 1);
        }
    }

    /// Adds a count of some type, of which `per_device` make one GPU or slice.
    fn add(&mut self, kind: &'t str, count: i64, per_device: i64) {
        let (model, parts, parts_per_gpu) = mig_slice(kind).unwrap_or((kind, 1, 1));
        let milli = count.saturating_mul(parts * MILLI_PER_GPU / parts_per_gpu) / per_device;
        self.milli = self.milli.saturating_add(milli.max(1));
        self.entries.push((model, count * parts, parts_per_gpu * per_device));
    }

    /// The models, if every device has one.
    pub fn models(&self) -> Vec<&'t str> {
        let mut models: Vec<_> = self.entries.iter().map(|(model, ..)| *model).collect();
        models.sort_unstable();
        models.dedup();
        if models.contains(&"") { Vec::new() } else { models }
    }

    /// The exact GPUs of each entry, unless they are all whole ones of one model.
    pub fn recorded(&self) -> Vec<ModelGpus> {
        if self.entries.iter().all(|&(model, _, per)| (model, per) == (self.entries[0].0, 1)) {
            return Vec::new();
        }
        let all = self.entries.iter().map(|&(model, parts, parts_per_gpu)| ModelGpus {
            model: Some(label_value(model)).filter(|it| !it.is_empty()),
            parts,
            parts_per_gpu,
        });
        all.collect()
    }

    pub fn is_any(&self) -> bool {
        self.milli > 0 || self.part.is_some()
    }

    /// The GPUs as a trace writes them.
    pub fn amount(&self) -> String {
        match self.milli % MILLI_PER_GPU {
            0 => (self.milli / MILLI_PER_GPU).to_string(),
            _ => (self.milli as f64 / MILLI_PER_GPU as f64).to_string(),
        }
    }

    /// The identical pods that hold these GPUs: one for each slice or node, or one in all if they do not divide evenly.
    pub fn pods(&self, nodes: u32) -> i64 {
        let pods =
            if let Some(Part::MigSlice) = self.part { self.devices } else { nodes.max(1).into() };
        let each = self.milli / pods;
        let is_part =
            self.milli != self.devices.saturating_mul(MILLI_PER_GPU) && each < MILLI_PER_GPU;
        if self.milli % pods == 0 && (is_part || each % MILLI_PER_GPU == 0) { pods } else { 1 }
    }
}

/// The model, the parts and the parts of a whole GPU in a type such as `a100_3g.20gb`, which has 3 of 7. A compute
/// instance, such as `a100_1c.3g.20gb`, has only some of those parts.
fn mig_slice(kind: &str) -> Option<(&str, i64, i64)> {
    fn split_count<'t>(text: &'t str, unit: &str) -> Option<(&'t str, u8, &'t str)> {
        let (head, rest) = text.rsplit_once(unit)?;
        let before = head.trim_end_matches(|it: char| it.is_ascii_digit());
        Some((before, head[before.len()..].parse().ok().filter(|it| *it > 0)?, rest))
    }
    let (model, slices, memory) = split_count(kind, "g.").filter(|it| it.2.contains("gb"))?;
    let instance = split_count(model, "c.").filter(|it| it.2.is_empty());
    let (model, parts) = instance.map_or((model, slices), |(model, parts, _)| (model, parts));
    // A type may have no model, and these profiles exist only on cards of four slices.
    let has_four =
        matches!((slices, memory), (1, "6gb") | (2, "12gb" | "48gb") | (4, "24gb" | "96gb"));
    let parts_per_gpu = if has_four { 4 } else { mig_slices_of(model) };
    let model = model.trim_end_matches(['_', '-']).trim_end_matches("mig");
    Some((model.trim_end_matches(['_', '-']), i64::from(parts).min(parts_per_gpu), parts_per_gpu))
}
