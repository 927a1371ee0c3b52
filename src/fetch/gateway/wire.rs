//! HTTP/1.1 as the guest speaks it.

use anyhow::{Result, ensure};
use std::io::{BufRead, Read, Write};
use std::net::TcpStream;

const LONGEST_HEAD: u64 = 64 * 1024;
const MOST_HEADERS: usize = 100;

pub struct Request {
    pub method: String,
    pub target: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub keeps_alive: bool,
}

impl Request {
    /// `None` once the guest has hung up.
    pub fn read(from: &mut impl BufRead) -> Result<Option<Self>> {
        let mut from = from.take(LONGEST_HEAD);
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if from.read_until(b'\n', &mut head)? == 0 {
                return Ok(None);
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut parsed = httparse::Request::new(&mut headers);
        ensure!(parsed.parse(&head)?.is_complete(), "the request is cut");
        let headers = parsed.headers.iter().map(|header| {
            let value = String::from_utf8_lossy(header.value).into_owned();
            (header.name.to_lowercase(), value)
        });
        let headers: Vec<_> = headers.collect();
        let closes = headers.iter().any(|(name, value)| {
            name.ends_with("connection") && value.eq_ignore_ascii_case("close")
        });
        Ok(Some(Self {
            method: parsed.method.unwrap_or_default().to_owned(),
            target: parsed.path.unwrap_or_default().to_owned(),
            keeps_alive: parsed.version == Some(1) && !closes,
            headers,
        }))
    }

    pub fn wants_body(&self) -> bool {
        self.method != "HEAD"
    }
}

/// With no `length`, the body must follow in chunks. Each of `headers` ends in CRLF.
pub fn send_head(
    mut guest: &TcpStream,
    status: &str,
    length: Option<u64>,
    headers: &str,
) -> Result<()> {
    let framing = match length {
        Some(length) => format!("Content-Length: {length}"),
        None => "Transfer-Encoding: chunked".to_owned(),
    };
    let head = format!("HTTP/1.1 {status}\r\n{framing}\r\n{headers}\r\n");
    Ok(guest.write_all(head.as_bytes())?)
}

/// An empty chunk ends the body.
pub fn send_chunk(mut guest: &TcpStream, bytes: &[u8]) -> Result<()> {
    let size = format!("{:x}\r\n", bytes.len());
    Ok(guest.write_all(&[size.as_bytes(), bytes, b"\r\n"].concat())?)
}

/// The reason is also in the status line, which is all that apt shows.
pub fn send_error(mut guest: &TcpStream, request: &Request, code: u16, why: &str) -> Result<()> {
    let why = crate::report::redact::mask(why).replace(char::is_control, " ");
    let length = why.len() as u64 + 1;
    send_head(guest, &format!("{code} {why}"), Some(length), "")?;
    if request.wants_body() {
        writeln!(guest, "{why}")?;
    }
    Ok(())
}
