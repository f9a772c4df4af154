//! `quotum explain`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use quotum_control::Name;

use crate::BadInput;
use crate::output::{Format, print_view};
use crate::source::Source;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum explain research/train-7
  quotum explain -f job.yaml
  quotum explain research/train-7 snapshot.yaml --until 2h -o json")]
pub struct Args {
    /// A job of any kind, a pod or a Workload
    #[arg(value_name = "NAMESPACE/NAME", required_unless_present = "filename")]
    name: Option<String>,
    #[command(flatten)]
    source: Source,
    /// A job that has not been submitted, in place of a name
    #[arg(short, long, value_name = "FILE")]
    filename: Option<PathBuf>,
    /// The namespace of a name or a file that has none
    #[arg(short, long, value_name = "NAME", default_value = "default")]
    namespace: String,
    /// How to print the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

pub fn run(Args { mut name, mut source, filename, namespace, output }: Args) -> Result<()> {
    if let Some(path) = name.take_if(|_| filename.is_some()) {
        source.paths.insert(0, path.into());
    }
    let name = name.as_deref().map(|it| it.split_once('/').unwrap_or((&namespace, it)));
    if name.is_some_and(|(namespace, name)| {
        namespace.is_empty() || name.is_empty() || name.contains('/')
    }) {
        bail!(BadInput("name the job as NAMESPACE/NAME, before any path".into()));
    }
    let simulation = source.when().reach(source.read_with(filename.as_slice(), &namespace)?)?;
    let answer = match name {
        Some((namespace, name)) => quotum_answers::explain(simulation, &Name::new(namespace, name)),
        None => quotum_answers::explain_new(simulation),
    };
    print_view(&answer?, output)
}
