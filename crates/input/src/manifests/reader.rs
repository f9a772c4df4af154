//! Takes each document to the objects in it, and each object to a manifest or to its problems.

use std::collections::HashSet;
use std::sync::Arc;

use quotum_api::config::Configuration;
use quotum_api::jobs::replica_set_kind;
use quotum_api::{Accepted, Kind, Object, accept, accept_custom, convert};

use super::cohorts::Cohorts;
use super::configuration::Configurations;
use super::duplicates::Duplicates;
use super::left_out::{LeftOut, inner_label};
use super::object::Written;
use super::references::{self, Reference};
use super::snapshot::{SnapshotTime, omissions, unlisted_kinds};
use super::strays::{self, Strays};
use super::timing::{self, Timing};
use super::unused::Unused;
use super::{Manifest, Origin, foreign};
use crate::Omission;
use crate::Scenario;
use crate::declared::Declared;
use crate::diagnostics::{Diagnostic, Diagnostics, Severity};
use crate::listing::Input;
use crate::source::{Location, Source};
use crate::yaml::{self, BrokenDocument, Node, Tree};

const SET_ASIDE: &str = "the object comes from a cluster, and is set aside";
const KEPT: &str = "the Workload holds quota, so it is kept";

pub(crate) fn read<'a>(
    present: &[Input<'a>],
    change: &[Input<'a>],
    diagnostics: &mut Diagnostics,
) -> (Scenario, Declared<'a>) {
    let mut reader = Reader {
        diagnostics,
        scenario: Scenario::default(),
        configurations: Configurations::default(),
        declared: Declared::new(),
        references: Vec::new(),
        cohorts: Cohorts::default(),
        duplicates: Duplicates::default(),
        strays: Strays::default(),
        left_out: LeftOut::default(),
        unused: Unused::default(),
        snapshot_time: SnapshotTime::default(),
        omissions: Vec::new(),
        own_kinds: own_kinds(present).or_else(|| own_kinds(change)),
        file: Arc::default(),
        lines: (0, 0, 1),
    };
    let before = reader.read(present, None);
    let Scenario { manifests: change, configuration: changed_configuration, .. } =
        reader.read(change, before.configuration.as_ref());
    let is_empty = before.manifests.is_empty()
        && before.configuration.is_none()
        && reader.snapshot_time.get().is_none();
    reader.scenario = Scenario { change, changed_configuration, ..before };
    reader.finish(is_empty)
}

/// Finds, ahead of the main pass, a Configuration that describes kinds of job, since such jobs may come before it in
/// the input.
fn own_kinds(inputs: &[Input<'_>]) -> Option<Configuration> {
    fn add<'a>(tree: &Tree<'a>, all: &mut Configurations<'a>) {
        let Some(root) = tree.root() else { return };
        for node in root.get("items").into_iter().flat_map(Node::items).chain([root]) {
            all.add(Written::new(node, None));
        }
    }
    let mut all = Configurations::default();
    for input in inputs {
        match input {
            Input::Named(source) | Input::Found(source) if source.text.contains("jobKinds") => {
                yaml::documents(source).flatten().for_each(|tree| add(&tree, &mut all));
            }
            Input::Built(tree) => add(tree, &mut all),
            _ => {}
        }
    }
    all.choose(None, &mut Diagnostics::default()).filter(|it| !it.quotum.job_kinds.is_empty())
}

struct Reader<'d, 'a> {
    diagnostics: &'d mut Diagnostics,
    scenario: Scenario,
    configurations: Configurations<'a>,
    declared: Declared<'a>,
    references: Vec<Reference<'a>>,
    cohorts: Cohorts<'a>,
    duplicates: Duplicates<'a>,
    strays: Strays<'a>,
    left_out: LeftOut<'a>,
    unused: Unused<'a>,
    snapshot_time: SnapshotTime,
    omissions: Vec<Omission>,
    own_kinds: Option<Configuration>,
    file: Arc<str>,
    /// The rank of the last object's file, and its offset and line there.
    lines: (usize, usize, usize),
}

impl<'a> Reader<'_, 'a> {
    /// Reads the manifests and the Configuration of the present, or of a change to the `present` Configuration.
    fn read(&mut self, inputs: &[Input<'a>], present: Option<&Configuration>) -> Scenario {
        self.duplicates = Duplicates::default();
        for input in inputs {
            match input {
                Input::Named(source) => yaml::documents(source).for_each(|it| self.document(it)),
                Input::Found(source) => self.found(source),
                Input::Built(tree) => tree.root().into_iter().for_each(|it| self.visit(it, None)),
            }
        }
        let configuration = self.configurations.choose(present, self.diagnostics);
        Scenario { configuration, ..std::mem::take(&mut self.scenario) }
    }

    /// Reads a file of a folder. If one of its documents is an object, all must be: a stray `---` cuts an
    /// object in two.
    fn found(&mut self, source: &'a Source) {
        let (mut others, mut has_object) = (Vec::new(), false);
        for document in yaml::documents(source) {
            has_object |= match &document {
                Ok(tree) => tree.root().is_some_and(foreign::is_meant_as_object),
                Err(broken) if foreign::is_template(broken) => {
                    foreign::report_template(source, broken, self.diagnostics);
                    self.declared.add_unread(broken.text);
                    continue;
                }
                Err(broken) => foreign::is_broken_object(broken),
            };
            others.push(document);
            if has_object {
                others.drain(..).for_each(|it| self.document(it));
            }
        }
        for root in others.iter().flatten().filter_map(Tree::root) {
            self.configurations.add(Written::new(root, None));
        }
    }

    fn document(&mut self, document: Result<Tree<'a>, BrokenDocument<'a>>) {
        match document {
            Ok(tree) => tree.root().into_iter().for_each(|root| self.visit(root, None)),
            Err(broken) => {
                self.diagnostics.push(*broken.error);
                self.declared.add_unread(broken.text);
            }
        }
    }

    /// The file and line of a location. Lines are counted on from the last object, so that a file is scanned once.
    fn origin(&mut self, at: Location<'_>) -> Origin {
        if self.lines.0 != at.source.rank {
            (self.file, self.lines) = (at.source.name.as_str().into(), (at.source.rank, 0, 1));
        }
        let (start, (rank, offset, line)) = (at.span.range().start, self.lines);
        let between = at.source.text.as_bytes().get(offset..start);
        let line = between
            .map_or_else(|| at.line(), |it| line + it.iter().filter(|it| **it == b'\n').count());
        self.lines = (rank, start, line);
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
        // A ReplicaSet matters only for the pods that it would send to a queue.
        if let Some(kind) = object
            .api_version
            .zip(object.kind_name)
            .and_then(|(version, name)| replica_set_kind(version, name))
            && !object.is_from_cluster()
            && inner_label(node).is_some()
        {
            object.kind = Some(kind);
        }
        // A key repeated at the top means that two objects have run together.
        if let Some(repeat) = node.repeated_keys().first() {
            let hint = "if a new object starts here, put `---` above it";
            self.diagnostics.push_with(Severity::Error, || object.describe_repeat(repeat, hint));
            return self.declared.add_unread(node.location().text());
        }
        self.snapshot_time.observe(object, self.diagnostics);
        match object.items() {
            None => self.object(object),
            Some(items) if items.is_sequence() || items.is_null() => {
                self.scenario.unlisted.extend(unlisted_kinds(object));
                self.omissions.extend(omissions(object));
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
        // A bare Configuration and a file of Helm values are nothing else.
        if self.configurations.add(object)
            && (object.kind == Some(Kind::Configuration) || object.kind_name.is_none())
        {
            return;
        }
        let mut repeats = Vec::new();
        let outcome = match (object.kind, object.to_value(&mut repeats)) {
            (Some(kind @ Kind::Custom(it)), value)
                if it.framework.is_empty() || Kind::of(&it.api_version, &it.kind).is_none() =>
            {
                Some(accept_custom(kind, value))
            }
            (_, value) => accept(value).transpose(),
        };
        for repeat in &repeats {
            let hint = "keep one of the two";
            self.diagnostics.push_with(Severity::Error, || object.describe_repeat(repeat, hint));
        }
        self.left_out.add(object);
        self.unused.add(object, self.diagnostics);
        let Some(outcome) = outcome else {
            return strays::report_misspelt_kind(object, self.diagnostics);
        };

        super::policies::check(object, self.diagnostics);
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
        if findings.is_empty() {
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
        let Timing { at, delete_at, runs_for, stops_in, checkpoint_every } = timing;
        match kind {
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
            checkpoint_every,
        });
    }

    fn finish(mut self, is_empty: bool) -> (Scenario, Declared<'a>) {
        let defaults = super::defaults::declare(&self.scenario, &mut self.declared);
        self.strays.have_default_queue.extend(defaults);
        self.references.retain(|it| !self.scenario.lacks(it.kind));
        references::check(&self.references, &self.declared, self.diagnostics);
        self.cohorts.check(self.diagnostics);
        self.strays.report(self.scenario.configuration.as_ref(), self.diagnostics);
        self.left_out.report(&self.scenario, self.diagnostics);
        let Scenario { configuration, changed_configuration, .. } = &self.scenario;
        self.unused
            .report(changed_configuration.as_ref().or(configuration.as_ref()), self.diagnostics);
        if is_empty && self.diagnostics.error_count() == 0 {
            let hint = "give files or folders of Kueue manifests, named *.yaml, *.yml or *.json";
            self.diagnostics
                .push(Diagnostic::error("the input has no object that quotum can use").hint(hint));
        }
        let has_configuration = self.scenario.configuration.is_some();
        for sentence in self.omissions.iter().filter_map(|it| it.sentence(has_configuration)) {
            self.diagnostics.caveat(sentence);
        }
        let (snapshot_time, caveats) = (self.snapshot_time.get(), self.diagnostics.take_caveats());
        (Scenario { snapshot_time, caveats, ..self.scenario }, self.declared)
    }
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
