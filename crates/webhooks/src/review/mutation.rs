//! What a new object is given. Defaults that a schema can state are in the CRDs.

use quotum_api::jobs::{self, OwnerKind, Payment};
use quotum_api::kueue::names::{RESOURCE_IN_USE_FINALIZER, annotations};
use quotum_api::meta::{annotation, controller};
use quotum_api::{FieldPath, Kind, Object, Problem};
use serde_json::{Value, json};

use super::Context;
use super::admission::{Operation, Request};

pub enum Mutation {
    Answer(String),
    /// The answer depends on who pays for the object, which only admission knows.
    AwaitsPayment(Box<OwnedObject>),
}

impl Mutation {
    /// The answer for when admission cannot be asked.
    pub fn answer_unasked(self, context: &Context) -> String {
        match self {
            Self::Answer(answer) => answer,
            Self::AwaitsPayment(object) => object.answer_unasked(context),
        }
    }
}

pub struct OwnedObject {
    request: Request,
    pub object: Object,
    /// Whether the object would be queued in its own right if no owner paid for it.
    is_queueable: bool,
}

impl OwnedObject {
    pub fn namespace(&self) -> &str {
        &self.request.namespace
    }

    /// The answer, given who pays. `payment` is absent if an owner has not been seen.
    pub fn answer(&self, payment: Option<Payment>, context: &Context) -> String {
        let refuse =
            |field, why| self.request.deny(&[Problem::new(FieldPath::root().key(field), why)]);
        match payment {
            Some(Payment::Own) => answer(&self.request, context),
            Some(Payment::Refused(why)) => refuse("spec", why),
            None if self.is_queueable => {
                refuse("metadata", "its owner is a job that quotum has not seen; try again".into())
            }
            Some(Payment::ByOwner) | None => self.request.allow(),
        }
    }

    /// The answer for when admission cannot be asked. Admission checks the object once it exists.
    pub fn answer_unasked(&self, context: &Context) -> String {
        let owner =
            controller(self.object.metadata()).map(|it| context.configuration.owner_kind(it));
        let is_of_a_job = owner.is_some_and(|it| it != OwnerKind::Other);
        self.answer(Some(if is_of_a_job { Payment::ByOwner } else { Payment::Own }), context)
    }
}

/// Reviews a new object. The registration applies the namespace selector, so this does not.
pub fn mutate(review: &[u8], context: &Context) -> serde_json::Result<Mutation> {
    let request = match Request::read(review) {
        Ok(request) => request,
        Err(error) => {
            return refuse_unreadable(&Request::read_without_objects(review)?, error, context);
        }
    };
    let kind = request.kind(&context.configuration).filter(|it| it.is_job());
    if kind.is_some() && context.namespaces.are_left_to_kueue() {
        return Ok(Mutation::Answer(request.allow()));
    }
    let new_job = if request.operation == Operation::Create { kind } else { None };
    if let Some(kind) = new_job {
        let object = match Object::decode(kind, &request.object) {
            Ok(object) => object,
            Err(error) => {
                let refusal = refuse_unreadable(&request, error, context);
                return refusal.or_else(|_| Ok(Mutation::Answer(request.allow())));
            }
        };
        let (meta, configuration) = (object.metadata(), &context.configuration);
        let has_default = context.namespaces.default_queue(&request.namespace).is_some();
        let is_queueable =
            configuration.queues(kind, meta) || (has_default && configuration.queues_kind(kind));
        let owner = controller(meta).map(|it| configuration.owner_kind(it));
        let parent = annotation(meta, annotations::POD_SUSPENDING_PARENT);
        let may_be_paid_for = match kind {
            Kind::Pod if parent.is_some_and(|it| configuration.server_kind(it).is_some()) => false,
            Kind::Pod if annotation(meta, annotations::WORKLOAD).is_some() => true,
            Kind::Pod => is_queueable && owner.is_some_and(|it| it != OwnerKind::Other),
            _ => is_queueable && owner.is_some(),
        };
        if may_be_paid_for {
            let owned = OwnedObject { request, object, is_queueable };
            return Ok(Mutation::AwaitsPayment(Box::new(owned)));
        }
    }
    Ok(Mutation::Answer(answer(&request, context)))
}

/// Refuses an object that does not decode. An error would let it in unqueued, since the webhook
/// of the default queue fails open.
fn refuse_unreadable(
    request: &Request,
    error: serde_json::Error,
    context: &Context,
) -> serde_json::Result<Mutation> {
    if context.namespaces.default_queue(&request.namespace).is_none() {
        return Err(error);
    }
    let problem = Problem::new(
        FieldPath::root(),
        format!("it cannot be queued, since it cannot be read: {error}"),
    );
    Ok(Mutation::Answer(request.deny(&[problem])))
}

fn answer(request: &Request, Context { configuration, namespaces, .. }: &Context) -> String {
    let (mut object, is_new) = (request.object.clone(), request.operation == Operation::Create);
    match request.kind(configuration) {
        Some(Kind::ClusterQueue | Kind::ResourceFlavor) if is_new => add_finalizer(&mut object),
        Some(kind) if kind.is_job() && is_new => {
            let default_queue = namespaces.default_queue(&request.namespace);
            jobs::prepare(
                kind,
                &mut object,
                configuration,
                default_queue.as_ref(),
                namespaces.default_priority_class(),
            );
        }
        Some(kind) if kind.serving().is_some() => {
            if let Some(queue) = namespaces.default_queue(&request.namespace) {
                jobs::keep_default_queue(&request.old_object, &mut object, &queue);
            }
            jobs::prepare_edit(kind, &request.old_object, &mut object, configuration);
        }
        _ => {}
    }
    let patch = json_patch::diff(&request.object, &object);
    if patch.is_empty() { request.allow() } else { request.allow_with(&patch) }
}

fn add_finalizer(object: &mut Value) {
    let mut all = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
    if object["metadata"].is_object() && !all.contains(&json!(RESOURCE_IN_USE_FINALIZER)) {
        all.push(json!(RESOURCE_IN_USE_FINALIZER));
        object["metadata"]["finalizers"] = all.into();
    }
}
