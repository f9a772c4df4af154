//! The API server's client: requests, lists and watches.
//!
//! [`Watches`] follows the kinds that `quotum_api` decodes, and [`Remote`] lists them once for a
//! command. [`typed`] follows single objects of other kinds, such as the webhooks' Secret.

mod api_server;
mod connections;
pub mod kubeconfig;
mod listen;
pub mod managed_fields;
mod remote;
pub mod typed;
mod watch;
mod watcher;

pub use api_server::{ApiServer, Call, Failure, JSON, collection};
pub use listen::listen;
pub use remote::Remote;
pub use watch::{WatchEvent, Watches};
pub use watcher::FAULT_TIMEOUT;
