//! Where the server listens, and who may ask it.

use crate::host::{self, files};
use crate::report::{Problem, redact};
use crate::verify::service::TOKEN_VARIABLE;
use anyhow::Result;
use sha2::{Digest, Sha256};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;
use subtle::ConstantTimeEq;

const SHORTEST_TOKEN: usize = 16;

/// As its digest, so that not even its length shows in the time of a comparison.
pub struct Token([u8; 32]);

impl Token {
    /// From `file`, or else from the host's variable.
    pub fn read(file: Option<&Path>) -> Result<Option<Self>> {
        let (name, text) = match (file, host::variable(TOKEN_VARIABLE)) {
            (Some(path), _) => {
                let name = path.display().to_string();
                let text = files::read_text(path, &name)?.text.clone();
                (name, text)
            }
            (None, Some(text)) => (TOKEN_VARIABLE.to_owned(), text),
            (None, None) => return Ok(None),
        };
        let token = text.trim();
        if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let problem = Problem::new(format!(
                "the token in `{name}` must be {SHORTEST_TOKEN} or more ASCII characters, without spaces"
            ));
            return Err(problem.help("`openssl rand -hex 32` makes one").into());
        }
        redact::register(token);
        Ok(Some(Self(Sha256::digest(token).into())))
    }

    /// `header` is the value of `Authorization`.
    pub fn admits(&self, header: &str) -> bool {
        header.split_once(' ').is_some_and(|(scheme, given)| {
            let is_same = Sha256::digest(given.trim()).ct_eq(&self.0);
            scheme.eq_ignore_ascii_case("bearer") && is_same.into()
        })
    }
}

/// As for Go, `:PORT` is every interface. One beyond loopback needs `may_be_public`.
pub fn address(given: &str, may_be_public: bool) -> Result<SocketAddr, Problem> {
    let host = if given.starts_with(':') {
        "0.0.0.0"
    } else {
        ""
    };
    let found = format!("{host}{given}").to_socket_addrs();
    let Some(address) = found.ok().and_then(|mut found| found.next()) else {
        let problem = Problem::new(format!("`{given}` is not an address to listen on"));
        return Err(problem.help("write `HOST:PORT`, such as `127.0.0.1:8080` or `[::1]:8080`"));
    };
    if !address.ip().to_canonical().is_loopback() && !may_be_public {
        return Err(Problem::new(format!(
            "other machines can reach `{given}`, and there is no token"
        ))
        .help(format!("set `{TOKEN_VARIABLE}`, or pass `--token-file`"))
        .help("if something else keeps strangers out, pass `--allow-unauthenticated`"));
    }
    Ok(address)
}
