//! Values as compressed JSON in a ConfigMap.

use std::fmt;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::names::{FORMAT, FORMAT_KEY};

/// The most that one value may unpack to, so that a damaged one cannot take all memory.
const MAX_UNPACKED: u64 = 256 << 20;

/// Why a ConfigMap of the ledger cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unread {
    /// A later release wrote it, in the format of this number.
    Newer(u32),
    Damaged(String),
}

impl Unread {
    pub(crate) fn damaged(why: impl fmt::Display) -> Self {
        Self::Damaged(why.to_string())
    }
}

impl fmt::Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Newer(format) => write!(f, "has format {format}, which needs a newer quotum"),
            Self::Damaged(why) => write!(f, "is damaged ({why})"),
        }
    }
}

pub(crate) fn pack(value: &impl Serialize) -> Vec<u8> {
    let json = serde_json::to_vec(value).expect("the ledger's maps have text keys");
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(&json).and_then(|()| encoder.finish()).expect("memory can be written to")
}

/// Unpacks a value. gzip's checksum is what shows damage that leaves valid JSON.
pub(crate) fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unread> {
    let mut json = Vec::new();
    GzDecoder::new(bytes).take(MAX_UNPACKED).read_to_end(&mut json).map_err(Unread::damaged)?;
    serde_json::from_slice(&json).map_err(Unread::damaged)
}

pub(crate) fn text<'a>(object: &'a ConfigMap, key: &str) -> Option<&'a str> {
    object.data.as_ref()?.get(key).map(String::as_str)
}

/// The bytes under a key, if the ConfigMap has a format that this release reads.
pub(crate) fn bytes<'a>(object: &'a ConfigMap, key: &str) -> Result<&'a [u8], Unread> {
    match text(object, FORMAT_KEY).and_then(|it| it.trim().parse().ok()) {
        Some(FORMAT) => {}
        Some(format) if format > FORMAT => return Err(Unread::Newer(format)),
        _ => return Err(Unread::damaged("it names no format")),
    }
    let value = object.binary_data.as_ref().and_then(|it| it.get(key));
    value.map(|it| &it.0[..]).ok_or_else(|| Unread::damaged(format!("it has no {key}")))
}
