//! Requests to one blob: signed in, and repeated while the fault is transient.

use super::Credential;
use crate::host::cancel;
use crate::report::redact;
use anyhow::{Result, bail};
use backon::{BackoffBuilder, ExponentialBuilder};
use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use ureq::Agent;
use ureq::http::{Method, Request, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use url::Url;

pub type Response = ureq::http::Response<Vec<u8>>;

pub const CONNECTIONS: usize = 8;
const API_VERSION: &str = "2023-11-03";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const RETRIES: usize = 6;
const LARGEST_ANSWER: u64 = 64 << 20;

pub struct Client {
    pub url: Url,
    agent: Agent,
    credential: Credential,
    token: Mutex<Option<String>>,
}

impl Client {
    pub fn new(url: Url, credential: Credential) -> Self {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
        let proxy = ureq::Proxy::try_from_env().filter(|_| !super::is_loopback(&url));
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections_per_host(CONNECTIONS)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_global(Some(REQUEST_TIMEOUT))
            .tls_config(tls.build())
            .proxy(proxy);
        Self {
            url,
            agent: config.build().new_agent(),
            credential,
            token: Mutex::default(),
        }
    }

    /// The blob's properties and metadata, if it exists.
    pub fn properties(&self) -> Result<Option<Response>> {
        let response = self.send(Method::HEAD, None, &[], &[])?;
        match header(&response, "x-ms-error-code") {
            Some("ContainerNotFound") => bail!("its container does not exist"),
            _ if response.status() == StatusCode::NOT_FOUND => Ok(None),
            _ => successful(response).map(Some),
        }
    }

    pub fn get(&self, operation: Option<&str>, range: &Range<u64>) -> Result<Vec<u8>> {
        let headers = [("x-ms-range", &*inclusive(range))];
        Ok(successful(self.send(Method::GET, operation, &headers, &[])?)?.into_body())
    }

    pub fn put_pages(&self, range: &Range<u64>, bytes: &[u8]) -> Result<()> {
        let headers = [
            ("x-ms-page-write", "update"),
            ("x-ms-range", &inclusive(range)),
        ];
        successful(self.send(Method::PUT, Some("page"), &headers, bytes)?).map(drop)
    }

    /// Starts the blob. If `headers` forbid replacing one that is there, it is left as it is:
    /// an answer may have been lost, so the caller looks at what the blob has become.
    pub fn create(&self, headers: &[(&str, &str)]) -> Result<()> {
        let response = self.send(Method::PUT, None, headers, &[])?;
        match header(&response, "x-ms-error-code") {
            Some("BlobAlreadyExists" | "ConditionNotMet" | "PendingCopyOperation") => Ok(()),
            _ => successful(response).map(drop),
        }
    }

    fn send(
        &self,
        method: Method,
        operation: Option<&str>,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> Result<Response> {
        let mut url = self.url.clone();
        if let Some(operation) = operation {
            url.query_pairs_mut().append_pair("comp", operation);
        }
        let mut pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(250))
            .with_max_times(RETRIES)
            .with_jitter()
            .build();
        let mut token = self.token(None)?;
        let mut may_renew = token.is_some();
        loop {
            cancel::check()?;
            let mut request = Request::builder().method(&method).uri(url.as_str());
            let login = token.as_ref().map(|token| format!("Bearer {token}"));
            let always = [("x-ms-version", API_VERSION)];
            let login = login.as_deref().map(|login| ("authorization", login));
            for (name, value) in always.iter().chain(&login).chain(headers) {
                request = request.header(*name, *value);
            }
            let answer = match method {
                Method::PUT => self.agent.run(request.body(body)?),
                _ => self.agent.run(request.body(())?),
            };
            let answer = answer.and_then(|response| {
                let (head, body) = response.into_parts();
                let body = body
                    .into_with_config()
                    .limit(LARGEST_ANSWER)
                    .read_to_vec()?;
                Ok(Response::from_parts(head, body))
            });
            match answer.as_ref().map(|response| response.status().as_u16()) {
                Ok(401 | 403) if may_renew => {
                    may_renew = false;
                    token = self.token(token.as_deref())?;
                }
                Ok(408 | 429 | 500 | 502..=504) | Err(_) => match pauses.next() {
                    Some(pause) => std::thread::sleep(pause),
                    None => return Ok(answer?),
                },
                Ok(_) => return Ok(answer?),
            }
        }
    }

    /// Of all the requests that find a token `refused`, only the first fetches a new one.
    fn token(&self, refused: Option<&str>) -> Result<Option<String>> {
        let Credential::Bearer(fetch) = &self.credential else {
            return Ok(None);
        };
        let mut token = self.token.lock().unwrap_or_else(PoisonError::into_inner);
        if token.as_deref() == refused {
            let fresh = fetch()?.trim().to_owned();
            redact::register(&fresh);
            *token = Some(fresh);
        }
        Ok(token.clone())
    }
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn inclusive(range: &Range<u64>) -> String {
    format!("bytes={}-{}", range.start, range.end - 1)
}

fn successful(response: Response) -> Result<Response> {
    let status = response.status();
    let code = header(&response, "x-ms-error-code").unwrap_or("no error code");
    match status.as_u16() {
        200..300 => Ok(response),
        401 | 403 => bail!(
            "the storage account answered {status} ({code}); it takes the role Storage Blob Data \
             Contributor, or a signature that can read, create and write"
        ),
        _ => bail!("the storage account answered {status} ({code})"),
    }
}
