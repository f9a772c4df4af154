//! The real binary against a real control plane.

mod agent;
mod bootstrap;
mod certificates;
mod chart;
mod controller;
mod failover;
mod fixture;
mod fleet;
mod gpu_quota;
mod install;
mod kinds;
mod objects;
mod rightsizing;
mod sandbox;
mod service;
mod takeover;
mod topology;
mod visibility;
mod webhooks;
