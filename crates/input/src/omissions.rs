//! What a snapshot or a dump says that it leaves out, so that answers which rest on it can say so too.

use serde_json::{Value, json};

const VERSION: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Omission {
    /// The cluster's Configuration was not found.
    UnfoundConfiguration,
    /// The run had a Configuration, which is no object.
    Configuration,
    Rows,
    LaterInput,
}

impl Omission {
    const ALL: [Self; 4] =
        [Self::UnfoundConfiguration, Self::Configuration, Self::Rows, Self::LaterInput];

    fn name(self) -> &'static str {
        ["unfoundConfiguration", "configuration", "rows", "laterInput"][self as usize]
    }

    /// The value of the annotation `quotum.dev/omits`. Absent if nothing is left out.
    pub fn write(all: &[Self]) -> Option<String> {
        let names: Vec<_> = all.iter().map(|it| it.name()).collect();
        (!names.is_empty()).then(|| json!({"version": VERSION, "omitted": names}).to_string())
    }

    pub(crate) fn read(text: &str) -> impl Iterator<Item = Self> {
        let value = serde_json::from_str::<Value>(text).ok().filter(|it| it["version"] == VERSION);
        let names = value.and_then(|it| it["omitted"].as_array().cloned()).unwrap_or_default();
        Self::ALL.into_iter().filter(move |it| names.iter().any(|name| name == it.name()))
    }

    /// What to tell the reader of an answer. Absent if the input makes up for the omission.
    pub(crate) fn sentence(self, has_configuration: bool) -> Option<&'static str> {
        Some(match self {
            Self::UnfoundConfiguration => {
                "The cluster's Configuration was not found in --controller-namespace, so its settings are guessed"
            }
            Self::Configuration if has_configuration => return None,
            Self::Configuration => {
                "The dump is of a run with a Configuration, and none is given now"
            }
            Self::Rows => "The dump leaves out the rows of a job log that had not finished",
            Self::LaterInput => "The dump leaves out the manifests that were yet to be applied",
        })
    }
}
