//! A local guest's only way out: an HTTP proxy on the host, for allowed hosts.

mod forward;
mod route;
#[cfg(test)]
mod tests;
mod wire;

use super::{Fetcher, address, proxy};
use crate::host::server::{Server, splice};
use anyhow::{Result, bail};
use std::collections::BTreeSet;
use std::io::{BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use url::Url;
use wire::Request;

/// Serves until it is dropped.
pub struct Gateway {
    shared: Arc<Shared>,
    _server: Server,
}

struct Shared {
    fetcher: Fetcher,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    hosts_used: BTreeSet<String>,
    refusals: BTreeSet<String>,
}

/// Why the gateway itself said no.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Refusal(String);

impl Gateway {
    pub fn start(listener: TcpListener, fetcher: &Fetcher) -> Result<Self> {
        let shared = Arc::new(Shared {
            fetcher: fetcher.clone(),
            state: Mutex::default(),
        });
        let serving = Arc::clone(&shared);
        Ok(Self {
            shared,
            _server: Server::start(listener, move |guest| serving.serve(guest))?,
        })
    }

    /// The hosts that the guest was served from, by the network or the cache. Sorted.
    pub fn hosts_used(&self) -> Vec<String> {
        self.shared.state().hosts_used.iter().cloned().collect()
    }

    /// A sentence for each thing that was refused, with what to do about it. Sorted.
    pub fn refusals(&self) -> Vec<String> {
        self.shared.state().refusals.iter().cloned().collect()
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, guest: &TcpStream) -> Result<()> {
        let mut requests = BufReader::new(guest);
        while let Some(request) = Request::read(&mut requests)? {
            match request.method.as_str() {
                "CONNECT" => match self.open_tunnel(&request.target) {
                    Ok(remote) => return relay(requests, &remote),
                    Err(error) => return self.decline(&request, &error, guest),
                },
                "GET" | "HEAD" => match self.answer(&request) {
                    Ok(answer) => self.send(&request, answer, guest)?,
                    Err(error) => self.decline(&request, &error, guest)?,
                },
                other => {
                    let refusal = Refusal(format!("`{other}` is passed on only over HTTPS"));
                    return self.decline(&request, &refusal.into(), guest);
                }
            }
            if !request.keeps_alive {
                break;
            }
        }
        Ok(())
    }

    fn decline(&self, request: &Request, error: &anyhow::Error, guest: &TcpStream) -> Result<()> {
        let status = match error.downcast_ref::<Refusal>() {
            Some(refusal) => {
                self.state().refusals.insert(refusal.0.clone());
                403
            }
            None => 502,
        };
        wire::send_error(guest, request, status, &format!("{error:#}"))
    }

    fn admit(&self, url: &Url) -> Result<()> {
        let (host, port) = proxy::host_and_port(url);
        let name = match port {
            80 | 443 => host.to_owned(),
            _ => format!("{host}:{port}"),
        };
        if let Err(error) = address::refuse_metadata(host) {
            bail!(Refusal(format!("{error}, which no guest may reach")));
        }
        if !self.fetcher.network.allows(host, port) {
            bail!(Refusal(format!(
                "`{name}` is not an allowed host; add it to `network.allow`"
            )));
        }
        self.state().hosts_used.insert(name);
        Ok(())
    }

    fn open_tunnel(&self, target: &str) -> Result<TcpStream> {
        let url = Url::parse(&format!("https://{target}"))?;
        self.admit(&url)?;
        if self.fetcher.offline {
            let host = url.host_str().unwrap_or_default();
            bail!(Refusal(format!(
                "`{host}` cannot be reached offline: only plain HTTP is cached"
            )));
        }
        self.fetcher.note_answer(target, super::kept::UNSEEN)?;
        self.fetcher.client.proxies.tunnel(&url)
    }
}

fn relay(from_guest: BufReader<&TcpStream>, remote: &TcpStream) -> Result<()> {
    let mut guest = *from_guest.get_ref();
    guest.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
    splice(from_guest, guest, remote);
    Ok(())
}
