//! The real binary against a real control plane.

mod certificates;
mod chart;
mod fixture;
mod install;
mod service;
mod webhooks;
