//! A decoded object of any kind.

use std::sync::LazyLock;

use k8s_openapi::api as k8s;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::{Schema, SchemaGenerator};
use serde::de::Error as _;
use serde_json::Value;

use crate::jobs::CustomJob;
use crate::{Kind, config, descriptor, grant, kueue, mokka, platform, tensor_fusion};

static NO_METADATA: LazyLock<ObjectMeta> = LazyLock::new(ObjectMeta::default);

macro_rules! metadata {
    (Configuration, $object:ident) => {{
        _ = $object;
        &NO_METADATA
    }};
    ($kind:ident, $object:ident) => {
        &$object.metadata
    };
}

macro_rules! objects {
    ($($kind:ident($type:ty): $($names:expr),*;)*) => {
        /// An object at the stored version of its kind.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Object {
            $($kind(Box<$type>),)*
            Custom(Box<CustomJob>),
        }

        impl Object {
            pub fn kind(&self) -> Kind {
                match self {
                    $(Object::$kind(_) => Kind::$kind,)*
                    Object::Custom(job) => Kind::Custom(job.kind),
                }
            }

            /// The object's metadata, which is empty for a Configuration.
            pub fn metadata(&self) -> &ObjectMeta {
                match self {
                    $(Object::$kind(object) => metadata!($kind, object),)*
                    Object::Custom(job) => &job.metadata,
                }
            }

            /// Decodes an object from JSON text. This is the only decoder, since each further one would compile every
            /// type again.
            pub(crate) fn read(kind: Kind, json: &str) -> Result<Self, serde_json::Error> {
                match kind {
                    $(Kind::$kind => serde_json::from_str(json).map(Object::$kind),)*
                    Kind::Custom(kind) => Ok(Object::Custom(Box::new(CustomJob::read(kind, json)?))),
                }
            }

            pub(crate) fn derived_schema(kind: Kind, generator: &mut SchemaGenerator) -> Schema {
                match kind {
                    $(Kind::$kind => generator.subschema_for::<$type>(),)*
                    Kind::Custom(_) => Schema::default(),
                }
            }
        }
    };
}

kind_table!(objects);

impl Object {
    /// Decodes the stored version of `kind`. Unknown fields are ignored and null means absent.
    pub fn decode(kind: Kind, value: &Value) -> Result<Object, serde_json::Error> {
        Object::from_json(kind, &serde_json::to_string(value)?)
    }

    /// Like [`Object::decode`], from JSON text.
    pub fn from_json(kind: Kind, json: &str) -> Result<Object, serde_json::Error> {
        // Nulls that get in the way are rare, so only a failure pays for the copy.
        Object::read(kind, json).or_else(|_| {
            let mut value = serde_json::from_str(json)?;
            drop_nulls(&mut value);
            Object::read(kind, &value.to_string()).map_err(without_position)
        })
    }
}

/// Removes the line and column from an error, since they refer to a text that the user has not seen.
pub(crate) fn without_position(error: serde_json::Error) -> serde_json::Error {
    let message = error.to_string();
    serde_json::Error::custom(message.rsplit_once(" at line ").map_or(&*message, |(it, _)| it))
}

pub(crate) fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn null_means_absent() {
        let nulls = r#"{"metadata": {"labels": {"a": null}}, "spec": {"resourceGroups": null}, "status": null}"#;
        assert_eq!(
            Object::from_json(Kind::ClusterQueue, nulls).unwrap(),
            Object::from_json(Kind::ClusterQueue, r#"{"metadata": {"labels": {}}}"#).unwrap()
        );
    }

    #[test]
    fn built_in_quantities_may_be_numbers() {
        let node = |cpu| format!(r#"{{"status": {{"allocatable": {{"cpu": {cpu}}}}}}}"#);
        assert_eq!(
            Object::from_json(Kind::Node, &node("0.5")).unwrap(),
            Object::from_json(Kind::Node, &node("\"0.5\"")).unwrap()
        );
    }

    #[test]
    fn trailing_text_is_an_error() {
        assert!(Object::from_json(Kind::Cohort, "{} {}").is_err());
    }
}
