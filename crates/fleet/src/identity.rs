//! Names and identifiers. They depend only on the inventory's UID and a coordinate.

use sha1::{Digest, Sha1};
use sha2::Sha256;
use uuid::{Builder, Uuid};

const NAMESPACE: u128 = 0xd954d617_e81d_58d0_8f22_f45afda62260;
const MAX_PREFIX_LENGTH: usize = 50;

/// One rack of one inventory.
#[derive(Clone, Copy)]
pub struct RackId<'a> {
    pub inventory_uid: &'a str,
    pub group: &'a str,
    pub index: i32,
}

impl RackId<'_> {
    pub fn name(self, inventory_name: &str) -> String {
        let readable = format!("{inventory_name}-{}-{}", self.group, self.index).to_lowercase();
        let words = readable.split(|next: char| !next.is_ascii_alphanumeric());
        let mut prefix = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        prefix.truncate(MAX_PREFIX_LENGTH);
        let mut hash = Sha256::new();
        self.feed(&mut hash);
        format!("{}-{}", prefix.trim_end_matches('-'), hex(&hash.finalize()[..6]))
    }

    pub fn fabric_uuid(self) -> String {
        self.uuid("fabric", &[]).to_string()
    }

    pub fn gpu_uuid(self, node: i32, gpu: i32) -> String {
        format!("GPU-{}", self.uuid("gpu", &[node, gpu]))
    }

    pub fn serial(self, node: i32, gpu: i32) -> String {
        format!("{:020}", self.uuid("serial", &[node, gpu]).as_u64_pair().0)
    }

    /// A version 5 UUID, derived from the rack, a purpose and some indexes.
    fn uuid(self, purpose: &str, indexes: &[i32]) -> Uuid {
        let mut hash = Sha1::new_with_prefix(NAMESPACE.to_be_bytes());
        hash.update("mokka-identity-v1");
        feed_text(&mut hash, purpose);
        self.feed(&mut hash);
        indexes.iter().for_each(|index| hash.update(index.to_be_bytes()));
        let [bytes @ .., _, _, _, _]: [u8; 20] = hash.finalize().into();
        Builder::from_sha1_bytes(bytes).into_uuid()
    }

    fn feed(self, hash: &mut impl Digest) {
        feed_text(hash, self.inventory_uid);
        feed_text(hash, self.group);
        hash.update(self.index.to_be_bytes());
    }
}

fn feed_text(hash: &mut impl Digest, text: &str) {
    hash.update((text.len() as u32).to_be_bytes());
    hash.update(text);
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}
