//! Manifests in, decisions out.

mod bootstrap;
mod ceilings;
mod cluster;
mod dumps;
mod evictions;
mod fleet;
mod floor;
mod gpu_prices;
mod gpu_quota;
mod jobs;
mod kinds;
mod known_faults;
mod lifecycle;
mod lost_nodes;
mod owners;
mod pod_usage;
mod pods;
mod recorded;
mod requests;
mod reservations;
mod rightsizing;
mod statuses;
mod storm;
mod topology;
mod traces;
mod usage;
