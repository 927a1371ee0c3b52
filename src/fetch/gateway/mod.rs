//! A local guest's only way out: an HTTP proxy on the host, for allowed hosts.

mod forward;
#[cfg(test)]
mod tests;
mod wire;

use super::Fetcher;
use anyhow::{Context, Result, bail};
use rustix::event::{PollFd, PollFlags, poll};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use wire::Request;

/// Serves until it is dropped.
pub struct Gateway {
    shared: Arc<Shared>,
    /// The listener may be in another network namespace, where no connection could wake it.
    stop: UnixStream,
    acceptor: Option<JoinHandle<()>>,
}

struct Shared {
    fetcher: Fetcher,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    hosts_used: BTreeSet<String>,
    refusals: BTreeSet<String>,
    connections: BTreeMap<usize, TcpStream>,
}

/// Why the gateway itself said no.
#[derive(Debug)]
struct Refusal(String);

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

impl Gateway {
    pub fn start(listener: TcpListener, fetcher: &Fetcher) -> Result<Self> {
        let shared = Arc::new(Shared {
            fetcher: fetcher.clone(),
            state: Mutex::default(),
        });
        let (stop, stopped) = UnixStream::pair()?;
        listener.set_nonblocking(true)?;
        let for_acceptor = Arc::clone(&shared);
        let acceptor = thread::spawn(move || accept(&listener, &stopped, &for_acceptor));
        Ok(Self {
            shared,
            stop,
            acceptor: Some(acceptor),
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

impl Drop for Gateway {
    fn drop(&mut self) {
        // Each of these fails only if the other end has gone already.
        let _ = self.stop.shutdown(Shutdown::Both);
        let _ = self.acceptor.take().map(JoinHandle::join);
        for connection in self.shared.state().connections.values() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }
}

fn accept(listener: &TcpListener, stopped: &UnixStream, shared: &Arc<Shared>) {
    for number in 0.. {
        let mut waiting = [
            PollFd::new(listener, PollFlags::IN),
            PollFd::new(stopped, PollFlags::IN),
        ];
        if poll(&mut waiting, None).is_ok() && !waiting[1].revents().is_empty() {
            return;
        }
        let accepted = listener.accept();
        let Ok((kept, guest)) = accepted.and_then(|(guest, _)| Ok((guest.try_clone()?, guest)))
        else {
            continue;
        };
        shared.state().connections.insert(number, kept);
        let shared = Arc::clone(shared);
        thread::spawn(move || {
            // The guest learns of a failure from the closed connection, and reports it.
            let _ = shared.serve(&guest);
            shared.state().connections.remove(&number);
        });
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(&self, guest: &TcpStream) -> Result<()> {
        guest.set_nonblocking(false)?;
        guest.set_nodelay(true)?;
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

    fn admit(&self, host: &str, port: u16) -> Result<()> {
        let name = match port {
            80 | 443 => host.to_owned(),
            _ => format!("{host}:{port}"),
        };
        if let Err(error) = super::http::refuse_metadata_host(host) {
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
        let url = url::Url::parse(&format!("https://{target}"))?;
        let host = url.host_str().context("no host is named")?;
        let port = url.port().unwrap_or(443);
        self.admit(host, port)?;
        if self.fetcher.offline {
            bail!(Refusal(format!(
                "`{host}` cannot be reached offline: only plain HTTP is cached"
            )));
        }
        self.fetcher.client.proxies.tunnel(host, port)
    }
}

fn relay(mut from_guest: BufReader<&TcpStream>, mut remote: &TcpStream) -> Result<()> {
    let mut guest = *from_guest.get_ref();
    guest.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
    // Either side may hang up at any time, and that ends the tunnel.
    thread::scope(|scope| {
        scope.spawn(move || {
            let _ = io::copy(&mut remote, &mut guest);
            let _ = guest.shutdown(Shutdown::Both);
        });
        let _ = io::copy(&mut from_guest, &mut remote);
        let _ = remote.shutdown(Shutdown::Write);
    });
    Ok(())
}
