//! The flag `--parts`.

use quotum_api::parts::Parts;

#[derive(clap::Args)]
pub struct ChosenParts {
    /// Only these of admission, gpu-quota, bootstrap, rightsizing, ledger and fleet [default: all]
    #[arg(long, value_name = "LIST")]
    parts: Option<Parts>,
}

impl ChosenParts {
    pub fn or_all(&self) -> Parts {
        self.parts.unwrap_or_default()
    }
}
