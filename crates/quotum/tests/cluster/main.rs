//! The real binary against a real control plane.

mod agent;
mod bootstrap;
mod certificates;
mod charges;
mod chart;
mod commands;
mod controller;
mod failover;
mod faults;
mod fixture;
mod fleet;
mod gpu_quota;
mod install;
mod kinds;
mod objects;
mod queue_labels;
mod rightsizing;
mod sandbox;
mod servers;
mod service;
mod takeover;
mod team;
mod tenants;
mod topology;
mod visibility;
mod webhooks;
