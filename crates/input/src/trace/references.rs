//! Finds the queues and priority classes that rows name.

use foldhash::HashMap;
use quotum_api::{Kind, suggest};

use super::cells::{Cells, whole_number};
use super::column::Column;
use super::names::{fold, namespace_name, object_name};
use super::notes::{Note, Notes};
use super::{Priority, QueueRef};
use crate::declared::{Declared, SYSTEM_PRIORITIES, no_such};
use crate::diagnostics::did_you_mean;
use crate::time::Refusal;

const PRIORITY_OUT_OF_RANGE: Refusal = Refusal {
    message: "is not a priority",
    hint: "write a whole number that fits in 32 bits, or the name of a priority class",
};
const SHARED_QUEUE: Note = Note::new(
    "teams whose names differ from another's only in case or punctuation share its queue",
    None,
);

pub(super) struct References<'d> {
    declared: &'d Declared<'d>,
    pub queues: Vec<QueueRef>,
    pub priority_classes: Vec<String>,
    /// The index of each queue, by its spelling. `None` marks an unknown name, which is reported only where it first
    /// appears.
    queue_spellings: HashMap<String, Option<u32>>,
    queue_indexes: HashMap<QueueRef, u32>,
    class_spellings: HashMap<String, Option<Priority>>,
}

impl<'d> References<'d> {
    pub fn new(declared: &'d Declared<'d>) -> Self {
        Self {
            declared,
            queues: Vec::new(),
            priority_classes: Vec::new(),
            queue_spellings: HashMap::default(),
            queue_indexes: HashMap::default(),
            class_spellings: HashMap::default(),
        }
    }

    pub fn queue<'a>(&mut self, cells: &mut Cells<'_, 'a>, notes: &mut Notes<'a>) -> Option<u32> {
        let text = cells.required(Column::Queue)?;
        if let Some(&index) = self.queue_spellings.get(text) {
            return index;
        }
        let (kind, (namespace, name)) = match text.split_once('/') {
            Some(local) => (Kind::LocalQueue, local),
            None => (Kind::ClusterQueue, ("", text)),
        };
        let folded = match kind {
            Kind::LocalQueue => (namespace_name(namespace), object_name(name)),
            _ => (String::new(), object_name(name)),
        };
        let names = [folded, (namespace.into(), fold(name)), (namespace.into(), name.into())];
        let known = names.into_iter().find(|(namespace, name)| {
            self.declared.is_open || !self.declared.is_unknown(kind, namespace, name)
        });
        let index = match known {
            Some((namespace, name)) => {
                let queue = match kind {
                    Kind::LocalQueue => QueueRef::Local { namespace, name },
                    _ => QueueRef::Cluster(name),
                };
                let index =
                    *self.queue_indexes.entry(queue.clone()).or_insert(self.queues.len() as u32);
                match index as usize == self.queues.len() {
                    true => self.queues.push(queue),
                    false => notes.add(SHARED_QUEUE, cells.record.location()),
                }
                Some(index)
            }
            None => cells.report(Column::Queue, || {
                let closest = closest_queue(self.declared, text);
                let hint = closest.unwrap_or_else(|| self.declared.advice(kind, namespace, name));
                (no_such(kind, namespace, name), hint)
            }),
        };
        self.queue_spellings.insert(text.to_owned(), index);
        index
    }

    pub fn priority(&mut self, cells: &mut Cells<'_, '_>) -> Option<Priority> {
        let text = cells.text(Column::Priority);
        if text.is_empty() {
            return Some(Priority::Default);
        }
        if let Some(number) = whole_number(text) {
            return i32::try_from(number)
                .ok()
                .map(Priority::Value)
                .or_else(|| cells.refuse(Column::Priority, PRIORITY_OUT_OF_RANGE));
        }
        if let Some(&value) = self.class_spellings.get(text) {
            return value;
        }
        let (kinds, name) = ([Kind::WorkloadPriorityClass, Kind::PriorityClass], object_name(text));
        // A malformed number is not to become a class.
        let is_word = text.starts_with(char::is_alphabetic);
        let is_declared =
            |name| kinds.iter().any(|kind| !self.declared.is_unknown(*kind, "", name));
        let value = if let Some(&(_, value)) = SYSTEM_PRIORITIES.iter().find(|it| it.0 == name) {
            Some(Priority::Value(value))
        } else if is_declared(text) || (is_word && (self.declared.is_open || is_declared(&name))) {
            self.priority_classes.push(name);
            Some(Priority::Class(self.priority_classes.len() as u32 - 1))
        } else {
            cells.report(Column::Priority, || {
                let closest =
                    kinds.into_iter().find_map(|kind| self.declared.closest(kind, "", text));
                let hint = closest
                    .map_or_else(|| "declare it, or write a whole number".into(), did_you_mean);
                (format!("there is no priority class `{text}`"), hint)
            })
        };
        self.class_spellings.insert(text.to_owned(), value);
        value
    }
}

/// A hint that names the queue closest to `text`. It looks among both kinds of queue, since a LocalQueue is easily
/// written without its namespace.
fn closest_queue(declared: &Declared<'_>, text: &str) -> Option<String> {
    let qualified = |(namespace, name)| format!("{namespace}/{name}");
    if let Some(local) = declared.all(Kind::LocalQueue).find(|&(_, name)| name == text) {
        return Some(did_you_mean(&qualified(local)));
    }
    let local: Vec<_> = declared.all(Kind::LocalQueue).map(qualified).collect();
    let queues = declared.names(Kind::ClusterQueue, "").chain(local.iter().map(String::as_str));
    suggest(text, queues).map(did_you_mean)
}
