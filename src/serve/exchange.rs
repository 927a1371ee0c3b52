//! One HTTP request and its reply. Nothing of either is logged.

use super::access::Token;
use super::routes::{Route, Service};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{Method, Request, Response, StatusCode};
use std::time::Duration;
use tokio::sync::{Semaphore, SemaphorePermit};

const LARGEST_BODY: usize = 1 << 20;
const BODY_TIME: Duration = Duration::from_secs(10);
/// A body of this size always has room, so that large ones which stall keep no usual one out.
const USUAL_BODY: usize = 32 << 10;
/// For what all bodies in hand have beyond that.
const ROOM_FOR_LARGE_BODIES: usize = 8 << 20;
const WARNING: HeaderName = HeaderName::from_static("vhd-warning");

pub type Reply = Response<Full<Bytes>>;

pub struct Responder {
    pub service: Service,
    token: Option<Token>,
    room: Semaphore,
}

/// Why a body was not read to its end.
enum Unread {
    TooLarge,
    TooSlow,
    NoRoom,
    Broken,
}

impl Responder {
    pub fn new(service: Service, token: Option<Token>) -> Self {
        Self {
            service,
            token,
            room: Semaphore::new(ROOM_FOR_LARGE_BODIES),
        }
    }

    pub async fn respond(&self, request: Request<Incoming>) -> Reply {
        let (path, method) = (request.uri().path(), request.method());
        if path == "/healthz" {
            return match *method {
                Method::GET | Method::HEAD => text(
                    StatusCode::OK,
                    self.service.releases.staleness().unwrap_or_default(),
                ),
                _ => wrong_method("GET, HEAD"),
            };
        }
        let given = request.headers().get(header::AUTHORIZATION);
        let given = given.and_then(|it| it.to_str().ok()).unwrap_or_default();
        if self.token.as_ref().is_some_and(|it| !it.admits(given)) {
            let reply = refusal(StatusCode::UNAUTHORIZED, "send the service's bearer token");
            return with(reply, header::WWW_AUTHENTICATE, "Bearer");
        }
        let Some(route) = Route::of(path) else {
            return refusal(StatusCode::NOT_FOUND, "there is no such route");
        };
        if method != Method::POST {
            return wrong_method("POST");
        }
        let read = tokio::time::timeout(BODY_TIME, self.read(request.into_body())).await;
        match read.unwrap_or(Err(Unread::TooSlow)) {
            Ok((body, _room)) => self.answer(route, &body),
            Err(unread) => unread.reply(),
        }
    }

    async fn read(
        &self,
        mut body: Incoming,
    ) -> Result<(Vec<u8>, Vec<SemaphorePermit<'_>>), Unread> {
        if body.size_hint().lower() > LARGEST_BODY as u64 {
            return Err(Unread::TooLarge);
        }
        let (mut bytes, mut room) = (Vec::new(), Vec::new());
        while let Some(frame) = body.frame().await {
            let data = frame.map_err(|_| Unread::Broken)?.into_data();
            let data = data.unwrap_or_default();
            let size = bytes.len() + data.len();
            if size > LARGEST_BODY {
                return Err(Unread::TooLarge);
            }
            while size > (room.len() + 1) * USUAL_BODY {
                let more = self.room.try_acquire_many(USUAL_BODY as u32);
                room.push(more.map_err(|_| Unread::NoRoom)?);
            }
            bytes.extend_from_slice(&data);
        }
        Ok((bytes, room))
    }

    fn answer(&self, route: Route, body: &[u8]) -> Reply {
        let answer = match self.service.answer(route, body) {
            Ok(answer) => answer,
            Err(faults) => return text(StatusCode::BAD_REQUEST, faults),
        };
        let reply = Response::new(Full::from(answer.json.to_string()));
        let reply = with(reply, header::CONTENT_TYPE, "application/json");
        let reply = with(reply, header::CACHE_CONTROL, "no-store");
        let warnings = answer.warnings.iter();
        warnings.fold(reply, |reply, warning| with(reply, WARNING, warning))
    }
}

impl Unread {
    fn reply(self) -> Reply {
        match self {
            Self::TooLarge => refusal(
                StatusCode::PAYLOAD_TOO_LARGE,
                &format!("a body may have {LARGEST_BODY} bytes"),
            ),
            Self::TooSlow => refusal(
                StatusCode::REQUEST_TIMEOUT,
                &format!("a body must arrive in {} s", BODY_TIME.as_secs()),
            ),
            Self::NoRoom => busy("too many large bodies are arriving"),
            Self::Broken => refusal(StatusCode::BAD_REQUEST, "the body is not whole"),
        }
    }
}

pub fn busy(why: &str) -> Reply {
    let reply = refusal(StatusCode::SERVICE_UNAVAILABLE, why);
    with(reply, header::RETRY_AFTER, "1")
}

fn wrong_method(allowed: &str) -> Reply {
    let reply = refusal(
        StatusCode::METHOD_NOT_ALLOWED,
        &format!("this route takes {allowed}"),
    );
    with(reply, header::ALLOW, allowed)
}

/// It ends the connection, on which a body may be left unread.
fn refusal(status: StatusCode, why: &str) -> Reply {
    with(text(status, why.to_owned()), header::CONNECTION, "close")
}

fn text(status: StatusCode, mut lines: String) -> Reply {
    lines.extend((!lines.is_empty()).then_some('\n'));
    let mut reply = Response::new(Full::from(lines));
    *reply.status_mut() = status;
    with(reply, header::CONTENT_TYPE, "text/plain; charset=utf-8")
}

fn with(mut reply: Reply, name: HeaderName, value: &str) -> Reply {
    if let Ok(value) = HeaderValue::from_str(value) {
        reply.headers_mut().append(name, value);
    }
    reply
}
