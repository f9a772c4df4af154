//! Wire types, defaults, validation and version conversion.
//!
//! A document that a person wrote goes through [`accept`], which does to it what an API server with
//! our webhooks would. What comes out, like anything read from a cluster, decodes to an [`Object`].

#[macro_use]
mod kind_table;
#[macro_use]
mod wire;

mod accept;
pub mod annotations;
pub mod budget;
pub mod calendar;
pub mod config;
mod decimal;
pub mod descriptor;
pub mod duration;
pub mod grant;
pub mod installed;
pub mod jobs;
mod kind;
pub mod kueue;
pub mod merge_patch;
pub mod meta;
pub mod mokka;
mod object;
pub mod parts;
mod place;
pub mod platform;
pub mod pod;
pub mod policies;
mod problem;
mod quantity;
mod resource;
mod salvage;
pub mod schema;
mod shape;
pub mod tensor_fusion;
mod validate;
mod versions;

pub use accept::{Accepted, accept, accept_custom};
pub use duration::GoDuration;
pub use kind::Kind;
pub use object::Object;
pub use problem::{FieldPath, Problem, Step, suggest};
pub use quantity::{Quantity, QuantityError};
pub use resource::{MILLI_PER_GPU, Resource, ResourceClass, Unit};
pub use validate::{validate, validate_creation, validate_queued_pod, validate_update};
pub use versions::convert;
