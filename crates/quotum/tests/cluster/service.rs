//! What a Service is to the webhooks: one address that hands each connection to a ready replica.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use anyhow::Result;

const PROBE_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub struct Ports {
    pub webhook: u16,
    pub health: u16,
    pub metrics: u16,
}

#[derive(Default)]
struct Backends {
    replicas: Vec<Ports>,
    connections: Vec<(Ports, Weak<TcpStream>)>,
}

#[derive(Clone)]
pub struct Service {
    pub port: u16,
    backends: Arc<Mutex<Backends>>,
}

impl Service {
    pub fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let service = Self { port: listener.local_addr()?.port(), backends: Arc::default() };
        let acceptor = service.clone();
        thread::spawn(move || {
            for caller in listener.incoming().flatten() {
                let service = acceptor.clone();
                thread::spawn(move || service.forward(caller));
            }
        });
        Ok(service)
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut Backends) -> T) -> T {
        edit(&mut self.backends.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn add(&self, replica: Ports) {
        self.edit(|backends| backends.replicas.push(replica));
    }

    /// Takes the replica out, and closes the connections to it.
    pub fn remove(&self, replica: Ports) {
        self.edit(|backends| {
            backends.replicas.retain(|it| *it != replica);
            for (_, connection) in backends.connections.extract_if(.., |(to, _)| *to == replica) {
                _ = connection.upgrade().map(|it| it.shutdown(Shutdown::Both));
            }
        });
    }

    fn forward(&self, caller: TcpStream) -> Result<()> {
        let in_turn = self.edit(|backends| {
            let steps = backends.replicas.len().min(1);
            backends.replicas.rotate_left(steps);
            backends.replicas.clone()
        });
        let is_ready = |it: &Ports| matches!(get(it.health, "/readyz/webhooks"), Ok((200, _)));
        let Some(ports) = in_turn.into_iter().find(is_ready) else { return Ok(()) };
        let replica = TcpStream::connect((Ipv4Addr::LOCALHOST, ports.webhook))?;
        let caller = Arc::new(caller);
        self.edit(|backends| backends.connections.push((ports, Arc::downgrade(&caller))));
        let pump = |mut from: &TcpStream, mut to: &TcpStream| {
            _ = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
            _ = to.shutdown(Shutdown::Both);
        };
        thread::scope(|threads| {
            threads.spawn(|| pump(&caller, &replica));
            pump(&replica, &caller);
        });
        Ok(())
    }
}

/// The status and body of a plain HTTP request to a loopback port.
pub fn get(port: u16, path: &str) -> Result<(u16, String)> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_read_timeout(Some(PROBE_PATIENCE))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    let (head, body) = answer.split_once("\r\n\r\n").unwrap_or_default();
    Ok((head.split(' ').nth(1).unwrap_or_default().parse()?, body.to_owned()))
}
