//! Manifests in, decisions out.

mod cluster;
mod dumps;
mod jobs;
mod known_faults;
mod recorded;
mod requests;
mod statuses;
mod topology;
mod traces;
