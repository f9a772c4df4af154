//! One connection to the proxy, which carries one request or one tunnel.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::Result;
use serde_json::json;

use super::{Fault, Request, Shared};

pub(super) struct Connection {
    pub request: Request,
    client: TcpStream,
    is_silent: AtomicBool,
}

pub(super) fn serve(client: TcpStream, shared: &Shared) -> Result<()> {
    let (request, bytes) = Request::read(&mut BufReader::new(&client))?;
    let connection = Arc::new(Connection { request, client, is_silent: false.into() });
    match shared.admit(&connection) {
        None => {}
        Some(Fault::Delay(delay)) => thread::sleep(delay),
        Some(Fault::Status(status)) => return connection.answer(status, ""),
        Some(Fault::Throttle(seconds)) => {
            return connection.answer(429, &format!("Retry-After: {seconds}\r\n"));
        }
        Some(Fault::LateStatus(delay, status)) => {
            thread::sleep(delay);
            return connection.answer(status, "");
        }
        Some(Fault::Silence) => {
            return Ok(io::copy(&mut &connection.client, &mut io::sink()).map(drop)?);
        }
        Some(Fault::Cut) => return Ok(()),
    }
    let is_tunnel = connection.request.method == "CONNECT";
    let port = if is_tunnel { shared.api_server_port } else { shared.kubectl_port };
    let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    if is_tunnel {
        (&connection.client).write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    } else {
        (&server).write_all(&bytes)?;
    }
    thread::scope(|threads| {
        threads.spawn(|| {
            _ = connection.pass(&connection.client, &server);
            _ = server.shutdown(Shutdown::Both);
        });
        _ = connection.pass(&server, &connection.client);
        if !connection.is_silent.load(Ordering::Relaxed) {
            connection.cut();
        }
    });
    Ok(())
}

impl Connection {
    pub fn cut(&self) {
        _ = self.client.shutdown(Shutdown::Both);
    }

    pub fn silence(&self) {
        self.is_silent.store(true, Ordering::Relaxed);
    }

    fn answer(&self, code: u16, headers: &str) -> Result<()> {
        let message = format!("injected {code}");
        let body = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}).to_string();
        let answer = format!(
            "HTTP/1.1 {code} Injected\r\n{headers}Connection: close\r\n\
             Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        );
        Ok((&self.client).write_all(answer.as_bytes())?)
    }

    fn pass(&self, mut from: &TcpStream, mut to: &TcpStream) -> io::Result<()> {
        to.set_nodelay(true)?;
        let mut buffer = vec![0; 1 << 16];
        loop {
            match from.read(&mut buffer)? {
                0 => return Ok(()),
                _ if self.is_silent.load(Ordering::Relaxed) => {}
                length => to.write_all(&buffer[..length])?,
            }
        }
    }
}
