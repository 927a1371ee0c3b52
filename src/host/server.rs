//! A small TCP server for guests and their builders: a thread for each connection.

use anyhow::Result;
use rustix::event::{PollFd, PollFlags, poll};
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

/// Serves until it is dropped, and then closes every connection.
pub struct Server {
    connections: Connections,
    /// The listener may be in another network namespace, where no connection could wake it.
    stop: UnixStream,
    acceptor: Option<JoinHandle<()>>,
}

#[derive(Clone, Default)]
struct Connections(Arc<Mutex<BTreeMap<usize, TcpStream>>>);

impl Connections {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<usize, TcpStream>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// On a free port of loopback, which it also gives.
pub fn listen() -> Result<(TcpListener, u16)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    Ok((listener, port))
}

impl Server {
    pub fn start(
        listener: TcpListener,
        serve: impl Fn(&TcpStream) -> Result<()> + Clone + Send + 'static,
    ) -> Result<Self> {
        let connections = Connections::default();
        let (stop, stopped) = UnixStream::pair()?;
        listener.set_nonblocking(true)?;
        let open = connections.clone();
        let acceptor = thread::spawn(move || accept(&listener, &stopped, &open, serve));
        Ok(Self {
            connections,
            stop,
            acceptor: Some(acceptor),
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // Each of these fails only if the other end has gone already.
        let _ = self.stop.shutdown(Shutdown::Both);
        let _ = self.acceptor.take().map(JoinHandle::join);
        for connection in self.connections.lock().values() {
            let _ = connection.shutdown(Shutdown::Both);
        }
    }
}

fn accept(
    listener: &TcpListener,
    stopped: &UnixStream,
    connections: &Connections,
    serve: impl Fn(&TcpStream) -> Result<()> + Clone + Send + 'static,
) {
    for number in 0.. {
        let mut waiting = [
            PollFd::new(listener, PollFlags::IN),
            PollFd::new(stopped, PollFlags::IN),
        ];
        if poll(&mut waiting, None).is_ok() && !waiting[1].revents().is_empty() {
            return;
        }
        let accepted = listener.accept().and_then(|(client, _)| {
            client.set_nonblocking(false)?;
            client.set_nodelay(true)?;
            Ok((client.try_clone()?, client))
        });
        let Ok((kept, client)) = accepted else {
            continue;
        };
        connections.lock().insert(number, kept);
        let (connections, serve) = (connections.clone(), serve.clone());
        thread::spawn(move || {
            // The client learns of a failure from the closed connection, and reports it.
            let _ = serve(&client);
            connections.lock().remove(&number);
        });
    }
}

/// Passes bytes both ways until either side hangs up. `from_client` may hold some already read.
pub fn splice(mut from_client: impl Read, mut client: &TcpStream, mut remote: &TcpStream) {
    thread::scope(|scope| {
        scope.spawn(move || {
            let _ = io::copy(&mut remote, &mut client);
            let _ = client.shutdown(Shutdown::Both);
        });
        let _ = io::copy(&mut from_client, &mut remote);
        let _ = remote.shutdown(Shutdown::Write);
    });
}
