//! An HTTP request, as far as a rule can ask about it.

use std::io::BufRead;

use anyhow::{Context, Result, ensure};

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path without the query. For `CONNECT` it is the host and port.
    pub path: String,
    pub query: String,
}

impl Request {
    pub fn is_write(&self) -> bool {
        matches!(&*self.method, "POST" | "PUT" | "PATCH" | "DELETE")
    }

    pub fn is_watch(&self) -> bool {
        self.parameter("watch").is_some()
    }

    /// Whether it lists or watches the resource, such as `workloads`.
    pub fn reads(&self, resource: &str) -> bool {
        self.method == "GET" && self.path.rsplit('/').next() == Some(resource)
    }

    /// The value of a parameter of the query, unless it is empty.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let mut pairs = self.query.split('&').filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, value)| *key == name && !value.is_empty()).map(|(_, value)| value)
    }

    /// Reads a request, and returns it with the bytes to pass on. They ask the server to close the connection after its
    /// answer, so that each connection carries one request.
    pub(super) fn read(client: &mut impl BufRead) -> Result<(Self, Vec<u8>)> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(client.read_line(&mut head)? > 0, "the client has gone");
        }
        let mut words = head.split(' ');
        let (method, target) = words.next().zip(words.next()).context("no request line")?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let request = Self { method: method.into(), path: path.into(), query: query.into() };

        let mut headers = head.lines().filter_map(|line| line.split_once(':'));
        let length = headers.find(|(name, _)| name.eq_ignore_ascii_case("content-length"));
        let mut body = vec![0; length.map_or(Ok(0), |(_, value)| value.trim().parse())?];
        client.read_exact(&mut body)?;
        let head = format!("{}\r\nConnection: close\r\n\r\n", head.trim_end());
        Ok((request, [head.into_bytes(), body].concat()))
    }
}
