//! `quotum explain`.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use quotum_answers::{Error, Unlisted, When};
use quotum_input::{Inputs, Scenario};
use quotum_reconcile::Name;
use quotum_views::Explanation;

use crate::BadInput;
use crate::output::{Format, print_view};
use crate::source::{Loaded, Source};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  quotum explain research/train-7
  quotum explain -f job.yaml
  quotum explain train-7 queues/ --trace jobs.csv
  quotum explain research/train-7 snapshot.yaml --until 2h -o json")]
pub struct Args {
    /// A job of any kind, a pod, a Workload, or the name of a row of a log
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
    // Warnings about other people's objects are for `check`.
    source.only_about = Some(match (&name, &filename) {
        (Some(name), _) if name.contains('/') => name.clone(),
        (Some(name), _) => format!("{namespace}/{name}"),
        (None, file) => file.iter().map(|it| it.display().to_string()).collect(),
    });
    let (answer, unlisted) = match name {
        Some(name) => by_name(&source, &namespace, &name)?,
        None => new_job(
            &source,
            Inputs {
                change: filename.as_slice(),
                namespace: Some(&namespace),
                ..Inputs::default()
            },
        )?,
    };
    let answer = unlisted.without_guesses(answer);
    print_view(&unlisted.with(quotum_answers::caveats_of_start(&answer)).qualify(answer), output)
}

fn new_job(source: &Source, file: Inputs) -> Result<(Explanation, Unlisted)> {
    let Loaded { mut scenario, unlisted, .. } = source.load(file, None)?;
    unlisted.require_all_that_decides()?;
    for manifest in &mut scenario.change {
        (manifest.at, manifest.delete_at) = Default::default();
    }
    let cluster = source.when().reach(scenario)?;
    let unlisted = unlisted.with(quotum_answers::caveats(&cluster));
    Ok((quotum_answers::explain_new(cluster)?, unlisted))
}

fn by_name(source: &Source, namespace: &str, name: &str) -> Result<(Explanation, Unlisted)> {
    let (in_namespace, own) = name.split_once('/').unwrap_or((namespace, name));
    let is_malformed = in_namespace.is_empty() || own.is_empty() || own.contains('/');
    let malformed = || BadInput("name the job as NAMESPACE/NAME, before any path".into());
    ensure!(!is_malformed || !source.logs.trace.is_empty(), malformed());
    let (scenario, unlisted) = source.read_present()?;
    let rows = quotum_answers::rows_named(&scenario.trace, name);
    if !rows.is_empty() {
        return row(scenario, source.when(), &rows, unlisted);
    }
    let cluster = source.when().reach(scenario)?;
    let unlisted = unlisted.with(quotum_answers::caveats(&cluster));
    match quotum_answers::explain(cluster, &Name::new(in_namespace, own)) {
        Err(Error::Unanswerable(why)) => {
            bail!(BadInput([vec![why], unlisted.sentences()].concat().join("\n")))
        }
        answer => Ok((answer?, unlisted)),
    }
}

/// Explains one of the rows that share a name: the last that is submitted by `--until`, or else the first.
fn row(
    scenario: Scenario,
    when: When,
    rows: &[usize],
    unlisted: Unlisted,
) -> Result<(Explanation, Unlisted)> {
    let is_submitted = |index: &usize| {
        when.until
            .is_some_and(|it| i128::from(scenario.trace.rows[*index].submit_ms) <= it.as_millis())
    };
    let at = rows.partition_point(is_submitted).saturating_sub(1);
    let several = (rows.len() > 1).then(|| {
        format!(
            "{} rows have this name, and this is number {} of them. --until picks a later one.",
            rows.len(),
            at + 1
        )
    });
    Ok((
        quotum_answers::explain_row(scenario, when, rows[at])?,
        unlisted.with(Vec::from_iter(several)),
    ))
}
