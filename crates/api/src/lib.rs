//! Wire types, defaults, validation and version conversion.
