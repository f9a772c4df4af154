//! The parts of the controller, which can be installed and run without the others.

use std::fmt;
use std::str::FromStr;

use crate::suggest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Admission,
    GpuQuota,
    Bootstrap,
    Rightsizing,
    Ledger,
    Fleet,
}

impl Part {
    pub const ALL: [Self; 6] = [
        Self::Admission,
        Self::GpuQuota,
        Self::Bootstrap,
        Self::Rightsizing,
        Self::Ledger,
        Self::Fleet,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admission => "admission",
            Self::GpuQuota => "gpu-quota",
            Self::Bootstrap => "bootstrap",
            Self::Rightsizing => "rightsizing",
            Self::Ledger => "ledger",
            Self::Fleet => "fleet",
        }
    }

    /// Why the part cannot work without admission, if it cannot.
    fn use_of_admission(self) -> Option<&'static str> {
        match self {
            Self::GpuQuota => Some("its webhook judges pods by what admission has read"),
            Self::Bootstrap => Some("admission puts jobs in the default queues that it makes"),
            Self::Admission | Self::Rightsizing | Self::Ledger | Self::Fleet => None,
        }
    }
}

/// Parts that work together. The default is all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts([bool; Part::ALL.len()]);

impl Default for Parts {
    fn default() -> Self {
        Self([true; _])
    }
}

impl Parts {
    pub fn has(self, part: Part) -> bool {
        self.0[part as usize]
    }

    pub fn iter(self) -> impl Iterator<Item = Part> {
        Part::ALL.into_iter().filter(move |it| self.has(*it))
    }

    /// Whether any of them has a webhook, and so needs a certificate.
    pub fn have_webhooks(self) -> bool {
        self.has(Part::Admission) || self.has(Part::Ledger)
    }
}

/// Reads names that are separated by commas.
impl FromStr for Parts {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let names = Part::ALL.map(Part::name);
        let choices = format!("The parts are {}", names.join(", "));
        let mut parts = Self([false; _]);
        for name in list.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let Some(part) = Part::ALL.into_iter().find(|it| it.name() == name) else {
                let hint = suggest(name, names).map(|it| format!(" Did you mean `{it}`?"));
                return Err(format!(
                    "`{name}` is not a part.{} {choices}",
                    hint.unwrap_or_default()
                ));
            };
            parts.0[part as usize] = true;
        }
        if parts.iter().next().is_none() {
            return Err(format!("name at least one part. {choices}"));
        }
        match parts.iter().find_map(|it| Some((it.name(), it.use_of_admission()?))) {
            Some((name, why)) if !parts.has(Part::Admission) => {
                Err(format!("the part {name} needs the part admission, since {why}"))
            }
            _ => Ok(parts),
        }
    }
}

impl fmt::Display for Parts {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.iter().map(Part::name).collect::<Vec<_>>().join(","))
    }
}
