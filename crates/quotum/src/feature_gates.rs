//! The flag `--feature-gates`.

use quotum_api::config::{Configuration, parse_gate, unhonoured_gate};

#[derive(clap::Args)]
pub struct FeatureGates {
    /// Kueue's feature gates. They count before those of the Configuration
    #[arg(long = "feature-gates", value_name = "NAME=BOOL,...", value_delimiter = ',', value_parser = parse_item)]
    items: Vec<Option<(String, bool)>>,
}

/// Reads one item. An empty one is absent, since a chart writes `--feature-gates=` when it has none.
fn parse_item(item: &str) -> Result<Option<(String, bool)>, String> {
    (!item.trim().is_empty()).then(|| parse_gate(item)).transpose()
}

impl FeatureGates {
    /// Sets the gates, and returns whether there were any.
    pub fn apply(&self, configuration: &mut Configuration) -> bool {
        configuration.feature_gates.extend(self.items.iter().flatten().cloned());
        self.items.iter().any(Option::is_some)
    }

    /// A warning for each gate that is unknown, or is not honoured at its value.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let gates = self.items.iter().flatten();
        gates.filter_map(|(name, is_on)| {
            Some(format!("feature gate {name}: {}", unhonoured_gate(name, *is_on)?))
        })
    }
}
