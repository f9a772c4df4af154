//! What commands print: view models and their tables.
