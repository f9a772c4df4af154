//! A real Kubernetes control plane on loopback, in a temporary folder.
//!
//! It has no nodes and no cluster network, so webhooks are registered by a `https://127.0.0.1` URL.

mod cluster;
mod command;
mod components;
mod credentials;
mod kubectl;
mod port;
mod process;
mod proxy;
mod tools;
mod wait;

pub use cluster::{Cluster, Options};
pub use kubectl::Kubectl;
pub use port::free_port;
pub use process::Process;
pub use proxy::{Fault, Proxy, Request, Rule};
pub use tools::{Tool, Tools};
pub use wait::wait_for;
