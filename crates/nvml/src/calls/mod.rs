//! The exported functions, by subject. Each goes by its plain and its versioned names.

mod clocks;
mod events;
mod fabric;
mod fields;
mod identity;
mod modes;
mod pci;
mod power;
mod sensors;
mod system;
mod topology;
mod unsupported;
