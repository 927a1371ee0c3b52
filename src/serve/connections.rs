//! Accepts connections, and keeps each within its limits until a signal comes.

use super::CANCEL_POLL;
use super::exchange::{self, Responder};
use crate::host::cancel;
use crate::report;
use anyhow::Result;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{interval, sleep, timeout};

const MOST_CONNECTIONS: usize = 256;
/// So many more are told that the server is busy. Yet more are just closed.
const MOST_TURNED_AWAY: usize = 64;
const LARGEST_HEAD: usize = 16 << 10;
/// An idle connection is closed after this too.
const HEAD_TIME: Duration = Duration::from_secs(5);
/// From one request's head to the next, which limits a client that does not read its reply.
const EXCHANGE_TIME: Duration = Duration::from_secs(30);
const LINGER_TIME: Duration = Duration::from_secs(1);
const MOST_THREADS: usize = 4;

/// Returns after a signal, when the requests in hand are answered.
pub fn serve(listener: std::net::TcpListener, responder: &Arc<Responder>) -> Result<()> {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(threads.min(MOST_THREADS))
        .enable_all()
        .build()?;
    listener.set_nonblocking(true)?;
    runtime.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        let stop = watch::Sender::new(());
        tokio::select! {
            () = accept(listener, responder, &stop) => {}
            () = until(cancel::requested) => {}
        }
        report::note("stopping, after the requests in hand");
        stop.send_replace(());
        tokio::select! {
            () = stop.closed() => Ok(()),
            () = until(cancel::repeated) => Err(cancel::Cancelled.into()),
        }
    })
}

async fn until(condition: fn() -> bool) {
    let mut looks = interval(CANCEL_POLL);
    while !condition() {
        looks.tick().await;
    }
}

async fn accept(listener: TcpListener, responder: &Arc<Responder>, stop: &watch::Sender<()>) {
    let [served, turned_away] = [MOST_CONNECTIONS, MOST_TURNED_AWAY]
        .map(Semaphore::new)
        .map(Arc::new);
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // Such as too many open files, which passes as connections end.
            sleep(CANCEL_POLL).await;
            continue;
        };
        let place = Arc::clone(&served).try_acquire_owned();
        let responder = place.is_ok().then(|| Arc::clone(responder));
        if let Ok(place) = place.or_else(|_| Arc::clone(&turned_away).try_acquire_owned()) {
            let stop = stop.subscribe();
            tokio::spawn(async move {
                converse(stream, responder.as_deref(), stop).await;
                drop(place);
            });
        }
    }
}

/// Without a responder, the client is turned away. A failure is the client's to report.
async fn converse(
    mut stream: TcpStream,
    responder: Option<&Responder>,
    mut stop: watch::Receiver<()>,
) {
    let _ = stream.set_nodelay(true);
    let begun = Notify::new();
    let respond = service_fn(|request| {
        begun.notify_one();
        async move {
            Ok::<_, Infallible>(match responder {
                Some(responder) => responder.respond(request).await,
                None => exchange::busy("too many connections are open"),
            })
        }
    });
    {
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEAD_TIME)
                .max_buf_size(LARGEST_HEAD)
                .half_close(true)
                .serve_connection(TokioIo::new(&mut stream), respond)
        );
        loop {
            tokio::select! {
                // A request that has arrived is read before the signal is heeded.
                biased;
                _ = connection.as_mut() => break,
                Ok(()) = stop.changed() => connection.as_mut().graceful_shutdown(),
                next = timeout(EXCHANGE_TIME, begun.notified()) => if next.is_err() { return },
            }
        }
    }
    // To close with bytes unread would reset the connection, and the client could lose its refusal.
    let _ = stream.shutdown().await;
    let _ = timeout(
        LINGER_TIME,
        tokio::io::copy(&mut stream, &mut tokio::io::sink()),
    )
    .await;
}
