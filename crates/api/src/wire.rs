//! What every wire type of an API that quotum serves has in common.

/// Declares wire types. A field marked `= default` may be absent, and is left out when it is empty.
macro_rules! wire_types {
    ($($(#[$outer:meta])* struct $name:ident {
        $($(#[$inner:meta])* $field:ident: $type:ty $(= $default:ident)?,)*
    })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(rename_all = "camelCase")]
        $(#[$outer])*
        pub struct $name {$(
            $(#[$inner])*
            $(#[serde($default, skip_serializing_if = "crate::kueue::is_default")])?
            pub $field: $type,
        )*}
    )*};
}
