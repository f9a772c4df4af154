//! Ports for servers that are told their port and bind it later.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};

/// The ports to choose from. They are below the range that the system hands to outgoing connections, one of which could
/// otherwise take the port before its server starts, or while it restarts.
const PORTS: Range<u16> = 12_000..30_000;

/// A port that nothing holds on loopback. Calls take the ports in turn, so threads never share one.
pub fn free_port() -> Result<u16> {
    // Starting at random keeps processes apart.
    static NEXT: LazyLock<AtomicUsize> = LazyLock::new(|| fastrand::usize(..PORTS.len()).into());
    PORTS
        .filter_map(|_| PORTS.clone().nth(NEXT.fetch_add(1, Ordering::Relaxed) % PORTS.len()))
        .find(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .with_context(|| format!("no port in {PORTS:?} is free on 127.0.0.1"))
}
