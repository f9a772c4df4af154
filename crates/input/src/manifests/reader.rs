//! Takes each document to the objects in it, and each object to a manifest or to its problems.

use std::collections::HashSet;
use std::sync::Arc;

use quotum_api::config::Configuration;
use quotum_api::{Accepted, Kind, Object, accept, accept_custom, convert};
use serde_json::Value;

use super::cohorts::Cohorts;
use super::duplicates::Duplicates;
use super::object::Written;
use super::references::{self, Reference};
use super::snapshot::{SnapshotTime, unlisted_kinds};
use super::strays::{self, Strays};
use super::timing::{self, Timing};
use super::{Manifest, Origin};
use crate::Scenario;
use crate::declared::Declared;
use crate::diagnostics::{Diagnostic, Diagnostics, Severity};
use crate::source::{Location, Source};
use crate::yaml::{self, Node, RepeatedKey};

const SET_ASIDE: &str = "the object comes from a cluster, and is set aside";
const KEPT: &str = "the Workload holds quota, so it is kept";

pub(crate) fn read<'a>(
    sources: &'a [Source],
    present: usize,
    diagnostics: &mut Diagnostics,
) -> (Scenario, Declared<'a>) {
    let mut reader = Reader {
        diagnostics,
        scenario: Scenario::default(),
        configuration: None,
        declared: Declared::new(),
        references: Vec::new(),
        cohorts: Cohorts::default(),
        duplicates: Duplicates::default(),
        strays: Strays::default(),
        snapshot_time: SnapshotTime::default(),
        own_kinds: own_kinds(sources),
        file: Arc::default(),
        lines: (0, 1),
    };
    reader.read(&sources[..present]);
    let before = std::mem::take(&mut reader.scenario);
    let is_configured = reader.configuration.take().is_some();
    reader.duplicates = Duplicates::default();
    reader.read(&sources[present..]);
    let Scenario { manifests: change, configuration: changed_configuration, .. } =
        std::mem::take(&mut reader.scenario);
    let is_empty =
        before.manifests.is_empty() && !is_configured && reader.snapshot_time.get().is_none();
    reader.scenario = Scenario { change, changed_configuration, ..before };
    reader.finish(is_empty)
}

/// Finds, ahead of the main pass, a Configuration that describes kinds of job, since such jobs may come before it in
/// the input.
fn own_kinds(sources: &[Source]) -> Option<Configuration> {
    let trees = sources
        .iter()
        .filter(|it| it.text.contains("jobKinds"))
        .flat_map(yaml::documents)
        .flatten();
    trees.into_iter().find_map(|tree| {
        let root = tree.root()?;
        let mut objects = root.get("items").into_iter().flat_map(Node::items).chain([root]);
        let written = objects.find(|it| it.find(&["quotum", "jobKinds"]).is_some())?;
        let accepted = accept(written.to_value(&mut Vec::new())).ok()??;
        match Object::decode(accepted.kind, &accepted.value) {
            Ok(Object::Configuration(configuration)) => Some(*configuration),
            _ => None,
        }
    })
}

struct Reader<'d, 'a> {
    diagnostics: &'d mut Diagnostics,
    scenario: Scenario,
    /// The first Configuration, with which any other must agree.
    configuration: Option<(Value, Location<'a>)>,
    declared: Declared<'a>,
    references: Vec<Reference<'a>>,
    cohorts: Cohorts<'a>,
    duplicates: Duplicates<'a>,
    strays: Strays<'a>,
    snapshot_time: SnapshotTime,
    own_kinds: Option<Configuration>,
    file: Arc<str>,
    /// The offset and the line of the last object.
    lines: (usize, usize),
}

impl<'a> Reader<'_, 'a> {
    fn read(&mut self, sources: &'a [Source]) {
        for source in sources {
            (self.file, self.lines) = (source.name.as_str().into(), (0, 1));
            for document in yaml::documents(source) {
                match document {
                    Ok(tree) => tree.root().into_iter().for_each(|root| self.visit(root, None)),
                    Err(broken) => {
                        self.diagnostics.push(*broken.error);
                        self.declared.add_unread(broken.text);
                    }
                }
            }
        }
    }

    /// The file and line of a location. Lines are counted on from the last object, so that a file is scanned once.
    fn origin(&mut self, at: Location<'_>) -> Origin {
        let (start, (offset, line)) = (at.span.range().start, self.lines);
        let between = at.source.text.as_bytes().get(offset..start);
        let line = between
            .map_or_else(|| at.line(), |it| line + it.iter().filter(|it| **it == b'\n').count());
        self.lines = (start, line);
        Origin { file: self.file.clone(), line }
    }

    fn visit<'t>(&mut self, node: Node<'t, 'a>, list: Option<Written<'t, 'a>>) {
        if !node.is_mapping() {
            let error = Diagnostic::error("this is not a Kubernetes object").at(node.location());
            let hint = "an object has `apiVersion` and `kind`; a job log is given with `--trace`";
            self.declared.add_unread(node.location().text());
            return self.diagnostics.push(error.hint(hint));
        }
        let mut object = Written::new(node, list);
        if let (Some(own), Some(version), Some(name)) =
            (&self.own_kinds, object.api_version, object.kind_name)
        {
            object.kind = own.kind_of(version, name);
        }
        // A key repeated at the top means that two objects have run together.
        if let Some(repeat) = node.repeated_keys().first() {
            let hint = "if a new object starts here, put `---` above it";
            self.diagnostics.push_with(Severity::Error, || describe_repeat(object, repeat, hint));
            return self.declared.add_unread(node.location().text());
        }
        self.snapshot_time.observe(object, self.diagnostics);
        match object.items() {
            None => self.object(object),
            Some(items) if items.is_sequence() || items.is_null() => {
                self.scenario.unlisted.extend(unlisted_kinds(object));
                items.items().for_each(|item| self.visit(item, Some(object)));
            }
            Some(items) => {
                let error = object.field(items).says_as(Severity::Error, "expected a list");
                self.diagnostics.push(error.hint("start each item with `- `"));
                self.declared.add_unread(items.location().text());
            }
        }
    }

    fn object(&mut self, object: Written<'_, 'a>) {
        let mut repeats = Vec::new();
        let outcome = match (object.kind, object.to_value(&mut repeats)) {
            (Some(kind @ Kind::Custom(it)), value) if it.framework.is_empty() => {
                Some(accept_custom(kind, value))
            }
            (_, value) => accept(value).transpose(),
        };
        for repeat in &repeats {
            let hint = "keep one of the two";
            self.diagnostics.push_with(Severity::Error, || describe_repeat(object, repeat, hint));
        }
        self.strays.add_object(object);
        let Some(outcome) = outcome else {
            return strays::misspelt_kind(object)
                .into_iter()
                .for_each(|it| self.diagnostics.push(it));
        };

        let mut findings = Vec::new();
        let timing = timing::read(object, &mut findings);
        let mut reported: HashSet<_> = findings.iter().filter_map(Diagnostic::span).collect();
        let usable = outcome.map_or_else(
            |problems| {
                let kept = holder_of_quota(object);
                let fate = if kept.is_some() { KEPT } else { SET_ASIDE };
                for problem in problems {
                    let (field, typed) =
                        (object.field_of(&problem), object.node_of(&problem).text());
                    let problem = problem.with_spelling(typed);
                    if !reported.contains(&field.location.span) {
                        let finding = field.says(&problem.message).maybe_hint(problem.hint);
                        findings.push(finding.note(object.is_from_cluster().then_some(fate)));
                    }
                }
                kept
            },
            Some,
        );
        reported.extend(findings.iter().filter_map(Diagnostic::span));
        if findings.is_empty() && object.kind != Some(Kind::Configuration) {
            self.duplicates.add(object, timing.at, self.diagnostics);
        }
        findings.into_iter().for_each(|finding| self.diagnostics.push(finding));

        let references = references::collect(object);
        self.references.extend(
            references.filter(|reference| !reported.contains(&reference.field.location.span)),
        );
        self.declare(object);
        if let Some(accepted) = usable {
            super::fleet::faults(object, &accepted)
                .into_iter()
                .chain(super::component::fault(object, &accepted))
                .for_each(|it| self.diagnostics.push(it));
            self.keep(object, accepted, timing);
        }
    }

    fn declare(&mut self, object: Written<'_, 'a>) {
        let Some(name) = object.node.find(&["metadata", "name"]) else { return };
        match object.kind.zip(name.text()) {
            Some((kind, _)) if kind.is_job() || kind == Kind::Workload => {}
            Some((kind, name)) => self.declared.add(kind, object.namespace(), name),
            None => self.declared.add_unread(name.location().text()),
        }
    }

    fn keep(
        &mut self,
        object: Written<'_, 'a>,
        Accepted { kind, value }: Accepted,
        timing: Timing,
    ) {
        let Timing { at, delete_at, runs_for, stops_in } = timing;
        match kind {
            Kind::Configuration => return self.configure(object, value),
            Kind::Job | Kind::Custom(_) => self.strays.add_job(object),
            Kind::LocalQueue => self.strays.add_queue(object),
            Kind::Cohort => self.cohorts.add(object, at),
            _ => {}
        }
        let origin = self.origin(object.node.location());
        self.scenario.manifests.push(Manifest {
            kind,
            value,
            origin,
            at,
            delete_at,
            runs_for,
            stops_in,
        });
    }

    fn configure(&mut self, object: Written<'_, 'a>, value: Value) {
        match &self.configuration {
            None => {
                if let Ok(Object::Configuration(configuration)) =
                    Object::decode(Kind::Configuration, &value)
                {
                    self.scenario.configuration = Some(*configuration);
                }
                self.configuration = Some((value, object.node.location()));
            }
            Some((first, _)) if *first == value => {}
            Some((_, first)) => {
                let message =
                    format!("it differs from the one at {}:{}", first.source.name, first.line());
                self.diagnostics.push(
                    object
                        .whole()
                        .says(&message)
                        .hint("a run has one Configuration; keep one of the two"),
                );
            }
        }
    }

    fn finish(mut self, is_empty: bool) -> (Scenario, Declared<'a>) {
        let defaults = super::defaults::declare(&self.scenario, &mut self.declared);
        self.strays.have_default_queue.extend(defaults);
        self.references.retain(|it| !self.scenario.lacks(it.kind));
        references::check(&self.references, &self.declared, self.diagnostics);
        self.cohorts.check(self.diagnostics);
        self.strays.report(self.scenario.configuration.as_ref(), self.diagnostics);
        if is_empty && self.diagnostics.error_count() == 0 {
            let hint = "give files or folders of Kueue manifests, named *.yaml, *.yml or *.json";
            self.diagnostics
                .push(Diagnostic::error("the input has no object that quotum can use").hint(hint));
        }
        (Scenario { snapshot_time: self.snapshot_time.get(), ..self.scenario }, self.declared)
    }
}

fn describe_repeat<'t, 'a>(
    object: Written<'t, 'a>,
    repeat: &RepeatedKey<'t, 'a>,
    hint: &str,
) -> Diagnostic<'a> {
    let message = format!("this key is also on line {}", repeat.first.location().line());
    object.field(repeat.again).says(&message).hint(hint)
}

/// Accepts an invalid Workload from a cluster if it holds quota. It still uses what it was given, and others must not
/// get that too.
fn holder_of_quota(object: Written<'_, '_>) -> Option<Accepted> {
    let holds_quota = object.node.text_at(&["status", "admission", "clusterQueue"]).is_some();
    if object.kind != Some(Kind::Workload) || !object.is_from_cluster() || !holds_quota {
        return None;
    }
    let value = convert(object.to_value(&mut Vec::new()), Kind::Workload.version()).ok()?;
    Object::decode(Kind::Workload, &value).ok()?;
    Some(Accepted { kind: Kind::Workload, value })
}
