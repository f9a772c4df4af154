//! Manifests in, decisions out.

mod cluster;
mod dumps;
mod fleet;
mod jobs;
mod kinds;
mod known_faults;
mod lifecycle;
mod pods;
mod recorded;
mod requests;
mod statuses;
mod topology;
mod traces;
