//! The deterministic admission engine.
