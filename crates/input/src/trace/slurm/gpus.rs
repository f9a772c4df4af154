//! The GPUs in Slurm's lists of resources.

use std::num::NonZeroU32;

use quotum_api::MILLI_PER_GPU;

/// Older versions of Slurm store the hash of the word `gpu` in its place.
const GPU_HASH: &str = "7696487";

#[derive(Default)]
pub struct Gpus<'t> {
    /// The thousandths of GPUs.
    pub milli: i64,
    /// The whole GPUs and the slices.
    pub devices: i64,
    /// The models, if every device has one.
    pub models: Vec<&'t str>,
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

impl<'t> Gpus<'t> {
    /// Reads trackable resources, such as `cpu=8,gres/gpu:h100=4,gres/gpu=4`. The entry without a type is the total.
    pub fn in_tres(list: &'t str, shards_per_gpu: Option<NonZeroU32>) -> Option<Self> {
        let mut gpus = Self::default();
        let (mut total, mut shards, mut typed_shards, mut mps) = (0, 0, 0, 0);
        for entry in list.split(',').filter(|_| !list.is_empty()) {
            let (name, count) = entry.trim().split_once('=')?;
            let count = || count.parse::<u32>().ok();
            match name.split_once(':').unwrap_or((name, "")) {
                ("gres/gpu", "") => total = count()?.into(),
                ("gres/gpu", kind) => gpus.add(kind, count()?.into()),
                ("gres/shard", "") => shards = count()?.into(),
                ("gres/shard", _) => typed_shards += i64::from(count()?),
                ("gres/mps", "") => mps = count()?.into(),
                ("node", _) => gpus.nodes = count(),
                _ => {}
            }
        }
        if total > gpus.devices {
            gpus.add("", total - gpus.devices);
        }
        match (typed_shards.max(shards), shards_per_gpu) {
            _ if gpus.devices > 0 => {}
            (0, _) if mps > 0 => (gpus.milli, gpus.part) = (mps_share(mps), Some(Part::Mps)),
            (0, _) => {}
            (shards, Some(all)) => {
                gpus.milli = (shards * MILLI_PER_GPU / i64::from(all.get())).max(1);
            }
            (_, None) => gpus.part = Some(Part::UnknownShards),
        }
        Some(gpus.without_partial_models())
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
                gpus.add(kind, i64::from(count) * factor);
            }
        }
        gpus.without_partial_models()
    }

    fn add(&mut self, kind: &'t str, count: i64) {
        let (model, each) = mig_slice(kind).unwrap_or((kind, MILLI_PER_GPU));
        if count > 0 {
            self.devices = self.devices.saturating_add(count);
            self.milli = self.milli.saturating_add(count.saturating_mul(each));
            self.part = self.part.or((model != kind).then_some(Part::MigSlice));
            self.models.push(model);
        }
    }

    fn without_partial_models(mut self) -> Self {
        self.models.sort_unstable();
        self.models.dedup();
        if self.models.contains(&"") {
            self.models.clear();
        }
        self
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

/// The thousandths of a GPU in a count of MPS, which sites set up as a percentage.
fn mps_share(count: i64) -> i64 {
    count * MILLI_PER_GPU / 100
}

/// The model and the thousandths of a GPU in a type such as `a100_3g.20gb`, which has 3 of the 7 parts of one.
fn mig_slice(kind: &str) -> Option<(&str, i64)> {
    let (head, memory) = kind.rsplit_once("g.")?;
    let model = head.trim_end_matches(|it: char| it.is_ascii_digit());
    let parts =
        head[model.len()..].parse::<u8>().ok().filter(|it| *it > 0 && memory.contains("gb"))?;
    let is_a30 = model.to_ascii_lowercase().contains("a30")
        || matches!((parts, memory), (1, "6gb") | (2, "12gb") | (4, "24gb"));
    let share = i64::from(parts) * MILLI_PER_GPU / if is_a30 { 4 } else { 7 };
    let model = model.trim_end_matches(['_', '-']).trim_end_matches("mig");
    Some((model.trim_end_matches(['_', '-']), share.min(MILLI_PER_GPU)))
}
