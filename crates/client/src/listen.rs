//! Binding the address that a flag or a setting gives.

use std::net::{SocketAddr, TcpListener};

use anyhow::{Context, Result};

/// Binds an address in Go's form: `:8081` is every interface, and `0` or nothing is none.
pub fn listen(setting: &str, address: &str) -> Result<Option<TcpListener>> {
    let listener = match address.strip_prefix(':').and_then(|port| port.parse().ok()) {
        _ if matches!(address, "" | "0") => return Ok(None),
        Some(port) => {
            TcpListener::bind(&[SocketAddr::from(([0; 8], port)), ([0; 4], port).into()][..])
        }
        None => TcpListener::bind(address),
    };
    let listener = listener.with_context(|| format!("cannot listen on {address} ({setting})"))?;
    listener.set_nonblocking(true)?;
    Ok(Some(listener))
}
