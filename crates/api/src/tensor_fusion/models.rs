//! What a whole GPU of each model is worth.

use crate::Quantity;

wire_types! {
    /// A model of GPU.
    struct GpuModel {
        /// It stands for every name that has all of these words, in any case and order.
        name: String,
        /// Dense FP16 TFLOPS.
        tflops: Quantity,
        vram: Quantity,
    }
}

/// The built-in GPU models: the name, the maker's dense FP16 TFLOPS in thousandths, and nominal memory in GiB.
const BUILT_IN: &[(&str, i64, i64)] = &[
    ("T4", 65_000, 16),
    ("V100", 125_000, 16),
    ("V100 32GB", 125_000, 32),
    ("A10", 125_000, 24),
    ("A10G", 70_000, 24),
    ("A30", 165_000, 24),
    ("A40", 149_700, 48),
    ("A100", 312_000, 40),
    ("A100 80GB", 312_000, 80),
    ("L4", 121_000, 24),
    ("L40", 181_000, 48),
    ("L40S", 362_000, 48),
    ("H100", 989_000, 80),
    ("H100 PCIe", 756_000, 80),
    ("H100 NVL", 835_000, 94),
    ("H800", 989_000, 80),
    ("H200", 989_000, 141),
    ("H200 NVL", 835_000, 141),
    ("H20", 148_000, 96),
    ("B200", 2_250_000, 180),
    ("GB200", 2_500_000, 186),
    ("GB300", 2_500_000, 288),
    ("RTX A6000", 154_800, 48),
    ("RTX 3090", 71_200, 24),
    ("RTX 4090", 165_160, 24),
    ("RTX 5090", 419_200, 32),
    ("MI210", 181_000, 64),
    ("MI250X", 383_000, 128),
    ("MI300X", 1_307_400, 192),
    ("MI325X", 1_307_400, 256),
    ("MI355X", 2_516_600, 288),
    ("RX 7900 XTX", 122_800, 24),
];

/// The size of a GPU or a part of one, in thousandths of a TFLOPS and in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub tflops: i64,
    pub vram: i64,
}

impl Size {
    /// The larger of the two, field by field.
    pub fn max(self, other: Self) -> Self {
        Self { tflops: self.tflops.max(other.tflops), vram: self.vram.max(other.vram) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Models {
    /// The words of each model's name, and its size. The configuration's models come first, and within each source
    /// those of more words.
    table: Vec<(Vec<String>, Size)>,
}

impl Models {
    pub fn new(configured: &[GpuModel]) -> Self {
        let own = configured
            .iter()
            .map(|it| (false, &*it.name, it.tflops.ceil_milli(), it.vram.ceil_units()));
        let built_in = BUILT_IN.iter().map(|(name, tflops, gib)| (true, *name, *tflops, gib << 30));
        let mut all: Vec<_> = own.chain(built_in).collect();
        all.sort_by_key(|(is_built_in, name, ..)| (*is_built_in, usize::MAX - words(name).count()));
        let entries = all.into_iter().map(|(_, name, tflops, vram)| {
            (words(name).map(Into::into).collect(), Size { tflops, vram })
        });
        Self { table: entries.collect() }
    }

    /// Whether `name` has all the words of `short`, as `NVIDIA-H100-PCIe` has those of `h100`.
    pub fn stands_for(short: &str, name: &str) -> bool {
        words(short).all(|word| words(name).any(|it| it.eq_ignore_ascii_case(word)))
    }

    pub fn size(&self, name: &str) -> Option<Size> {
        let has = |word: &String| words(name).any(|it| it.eq_ignore_ascii_case(word));
        self.table.iter().find(|(wanted, _)| wanted.iter().all(has)).map(|(_, size)| *size)
    }

    pub fn largest(&self) -> Size {
        self.table.iter().map(|(_, size)| *size).fold(Size::default(), Size::max)
    }
}

pub(super) fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_finds_the_entry_with_the_most_of_its_words() {
        let own =
            GpuModel { name: "a10".into(), tflops: Quantity::ONE, vram: Quantity::binary(1 << 30) };
        let models = Models::new(&[own]);
        let size = |name| models.size(name).map(|it| (it.tflops / 1000, it.vram >> 30));
        assert_eq!(size("NVIDIA-H100-80GB-HBM3"), Some((989, 80)));
        assert_eq!(size("NVIDIA H100 PCIe"), Some((756, 80)));
        assert_eq!(size("NVIDIA-A100-SXM4-80GB"), Some((312, 80)));
        assert_eq!(size("nvidia-tesla-a100"), Some((312, 40)));
        assert_eq!(size("AMD_Instinct_MI300X_OAM"), Some((1307, 192)));
        assert_eq!((size("NVIDIA-A10"), size("NVIDIA-L400")), (Some((1, 1)), None));
    }
}
