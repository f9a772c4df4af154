//! `quotum explain`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use quotum_answers::Error;
use quotum_input::Inputs;
use quotum_reconcile::Name;

use crate::BadInput;
use crate::output::{Format, print_view};
use crate::source::{Loaded, Source};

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
    let new_job =
        Inputs { change: filename.as_slice(), namespace: Some(&namespace), ..Inputs::default() };
    let Some((namespace, name)) = name else {
        let Loaded { scenario, unlisted, .. } = source.load(new_job, None)?;
        unlisted.require_all_that_decides()?;
        let answer = quotum_answers::explain_new(source.when().reach(scenario)?)?;
        return print_view(&unlisted.qualify(unlisted.without_guesses(answer)), output);
    };
    let (scenario, unlisted) = source.read_present()?;
    match quotum_answers::explain(source.when().reach(scenario)?, &Name::new(namespace, name)) {
        Ok(answer) => print_view(&unlisted.qualify(unlisted.without_guesses(answer)), output),
        Err(Error::Unanswerable(why)) => {
            let sentences = [vec![why], unlisted.sentences()].concat();
            bail!(BadInput(sentences.join("\n")))
        }
        Err(error) => Err(error.into()),
    }
}
