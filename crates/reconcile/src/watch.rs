//! What a reconciler watches and writes. The controller's watches, the rules of its roles and the
//! kinds in a snapshot are all derived from this.

use std::borrow::Cow;

use quotum_api::Kind;

/// One kind that a reconciler watches.
///
/// A reconciler gives these in the order of listing. Each kind is listed only when those before it
/// have been, so that its list is never older than the objects that refer to it.
#[derive(Clone, Debug, PartialEq)]
pub struct Watch {
    pub kind: Kind,
    pub objects: Objects,
    pub crd: Crd,
    /// Whether it is listed at the same time as the kind before it.
    pub is_listed_with_previous: bool,
    /// Whether the reconciler needs the watch yet. The RBAC roles allow it either way.
    pub is_needed: bool,
    pub verbs: &'static [Verb],
    /// A list that the reconciler never reads, and that a client may empty before it decodes an object.
    pub unread_list: Option<&'static str>,
}

/// Which objects of a kind are watched.
#[derive(Clone, Debug, PartialEq)]
pub enum Objects {
    All,
    /// The objects in quotum's own namespace that match a label selector.
    InOwnNamespace {
        selector: &'static str,
    },
    /// The objects of one name, in any namespace.
    Named(Cow<'static, str>),
}

/// What it means when no CRD serves a kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Crd {
    /// The installation is broken: there is a warning, and nothing is written.
    Essential,
    /// The feature is not in use: nothing is written, and no later kind is listed.
    Prerequisite,
    /// There is a warning, and the reconciler works without the kind.
    Expected,
    /// The reconciler works without the kind. Objects that it has seen are kept, since it might
    /// otherwise delete what it made for them.
    Optional,
    /// The reconciler works without the kind, and objects that it has seen are gone.
    Removable,
}

/// A way in which a reconciler writes objects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Create,
    /// A server-side apply, which can create. Unlike a creation, it can be allowed for one name.
    Apply,
    Patch,
    PatchStatus,
    Delete,
    /// Making the object the owner of another, with `blockOwnerDeletion`.
    Own,
}

impl Watch {
    /// Every object of a kind, needed from the start, only read, and with an optional CRD.
    pub fn all(kind: Kind) -> Self {
        Self {
            kind,
            objects: Objects::All,
            crd: Crd::Optional,
            is_listed_with_previous: false,
            is_needed: true,
            verbs: &[],
            unread_list: None,
        }
    }

    pub fn in_own_namespace(kind: Kind, selector: &'static str) -> Self {
        Self { objects: Objects::InOwnNamespace { selector }, ..Self::all(kind) }
    }

    pub fn named(kind: Kind, name: impl Into<Cow<'static, str>>) -> Self {
        Self { objects: Objects::Named(name.into()), ..Self::all(kind) }
    }

    pub fn crd(self, crd: Crd) -> Self {
        Self { crd, ..self }
    }

    pub fn with_previous(self) -> Self {
        Self { is_listed_with_previous: true, ..self }
    }

    pub fn when(self, is_needed: bool) -> Self {
        Self { is_needed, ..self }
    }

    pub fn without(self, list: &'static str) -> Self {
        Self { unread_list: Some(list), ..self }
    }

    pub fn writes(self, verbs: &'static [Verb]) -> Self {
        Self { verbs, ..self }
    }
}
