//! HTTP requests, with the host's proxy and CAs, and retries.

use super::proxy::{AbsoluteForm, Proxies};
use crate::components::shown;
use crate::host::cancel;
use crate::plan::network::Network;
use anyhow::{Context, Result, bail};
use backon::{BlockingRetryable, ExponentialBuilder};
use base64::prelude::{BASE64_STANDARD, Engine};
use std::net::IpAddr;
use std::time::Duration;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use url::Url;

pub type Response = ureq::http::Response<ureq::Body>;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);
const MOST_REDIRECTS: usize = 10;
const RETRIES: usize = 4;

/// A failure that another try may not meet.
#[derive(Debug)]
pub struct Transient(pub String);

impl std::fmt::Display for Transient {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Transient {}

pub struct Client {
    pub proxies: Proxies,
    direct: Agent,
    http_proxy: Option<Agent>,
    https_proxy: Option<Agent>,
}

impl Client {
    pub fn new(network: &Network) -> Result<Self> {
        let tls = TlsConfig::builder().root_certs(roots(network)?).build();
        let config = |proxy| {
            Agent::config_builder()
                .http_status_as_error(false)
                .max_redirects(0)
                .user_agent(concat!("vhd/", env!("CARGO_PKG_VERSION")))
                .timeout_connect(Some(CONNECT_TIMEOUT))
                .timeout_per_read(Some(SILENCE_TIMEOUT))
                .tls_config(tls.clone())
                .proxy(proxy)
                .build()
        };
        let proxies = Proxies::of(network)?;
        let plain = proxies.http.clone().map(AbsoluteForm);
        let tunnelled = proxies.https.as_ref().map(|proxy| proxy.for_ureq());
        Ok(Self {
            direct: Agent::with_parts(config(None), DefaultConnector::new(), OutsideOnly),
            http_proxy: plain.map(|plain| Agent::with_parts(config(None), plain.clone(), plain)),
            https_proxy: tunnelled.transpose()?.map(|p| config(Some(p)).new_agent()),
            proxies,
        })
    }

    pub fn get(&self, url: &str, headers: &[(&str, &str)]) -> Result<Response> {
        self.get_checked(url, headers, |_| Ok(()))
    }

    /// Follows redirects, and asks `admit` before each request. A login stays with its host.
    pub fn get_checked(
        &self,
        url: &str,
        headers: &[(&str, &str)],
        mut admit: impl FnMut(&Url) -> Result<()>,
    ) -> Result<Response> {
        let first = Url::parse(url).context("it is not a URL")?;
        let mut url = first.clone();
        for _ in 0..=MOST_REDIRECTS {
            admit(&url)?;
            let is_home = url.origin() == first.origin();
            let sent = headers
                .iter()
                .filter(|(name, _)| is_home || !is_login(name));
            let response = self.send(&url, sent)?;
            let location = header(&response, "location");
            let Some(next) = location.filter(|_| response.status().is_redirection()) else {
                return Ok(response);
            };
            let next = url.join(next).context("it redirects to no valid URL")?;
            if (url.scheme(), next.scheme()) == ("https", "http") {
                bail!("it redirects from HTTPS to {}", shown(next.as_str()));
            }
            url = next;
        }
        bail!("it redirects more than {MOST_REDIRECTS} times")
    }

    fn send<'a>(
        &self,
        url: &Url,
        headers: impl Iterator<Item = &'a (&'a str, &'a str)>,
    ) -> Result<Response> {
        let host = url.host_str().unwrap_or_default();
        refuse_metadata_host(host)?;
        let proxied = match url.scheme() {
            "http" => &self.http_proxy,
            "https" => &self.https_proxy,
            other => bail!("`{other}:` is neither HTTP nor HTTPS"),
        };
        let proxied = proxied
            .as_ref()
            .filter(|_| !self.proxies.bypassed_for(host));
        let request = proxied.unwrap_or(&self.direct).get(url.as_str());
        let request = headers.fold(request, |request, (name, value)| {
            request.header(*name, *value)
        });
        request.call().map_err(|error| match error {
            ureq::Error::Io(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                anyhow::anyhow!("{error}; a company's CA goes in `network.ca_certificates`")
            }
            ureq::Error::Io(error) => Transient(error.to_string()).into(),
            ureq::Error::Timeout(_) | ureq::Error::ConnectionFailed | ureq::Error::Protocol(_) => {
                Transient(error.to_string()).into()
            }
            other => other.into(),
        })
    }
}

fn roots(network: &Network) -> Result<RootCerts> {
    if network.ca_certificates.is_empty() {
        return Ok(RootCerts::PlatformVerifier);
    }
    let system = rustls_native_certs::load_native_certs().certs;
    let system = system
        .iter()
        .map(|der| Certificate::from_der(der).to_owned());
    let mut roots: Vec<_> = system.collect();
    for pem in &network.ca_certificates {
        let certificate = Certificate::from_pem(pem.as_bytes());
        roots.push(certificate.context("cannot read `network.ca_certificates`")?);
    }
    Ok(RootCerts::new_with_certs(&roots))
}

pub fn is_login(header: &str) -> bool {
    header.eq_ignore_ascii_case("authorization") || header.eq_ignore_ascii_case("cookie")
}

pub fn basic_login(user: &str, password: &str) -> String {
    let encoded = BASE64_STANDARD.encode(format!("{user}:{password}"));
    crate::report::redact::register(&encoded);
    format!("Basic {encoded}")
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub fn successful(response: Response) -> Result<Response> {
    let status = response.status();
    let message = format!("the server answered {status}");
    match status.as_u16() {
        200 => Ok(response),
        408 | 429 | 500.. => bail!(Transient(message)),
        _ => bail!(message),
    }
}

pub fn retrying<T>(attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_max_times(RETRIES);
    let worth_another = |error: &anyhow::Error| error.is::<Transient>() && !cancel::requested();
    attempt.retry(pauses).when(worth_another).call()
}

/// Where a cloud's metadata service and Azure's wire server answer, with the host's identity.
pub fn is_metadata_address(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_link_local() || v4.octets() == [168, 63, 129, 16],
        IpAddr::V6(v6) => v6.is_unicast_link_local(),
    }
}

pub fn refuse_metadata_host(host: &str) -> Result<()> {
    match host.trim_matches(['[', ']']).parse() {
        Ok(address) if is_metadata_address(address) => bail!("{host} is a metadata address"),
        _ => Ok(()),
    }
}

/// Checks the addresses that are then connected to, so that no name can lead around the rule.
#[derive(Debug)]
struct OutsideOnly;

impl Resolver for OutsideOnly {
    fn resolve(
        &self,
        uri: &ureq::http::Uri,
        config: &ureq::config::Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let found = DefaultResolver::default().resolve(uri, config, timeout)?;
        match found.iter().any(|found| is_metadata_address(found.ip())) {
            true => Err(ureq::Error::Other("it leads to a metadata address".into())),
            false => Ok(found),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn metadata_addresses_are_told_apart() {
        for (address, expected) in [
            ("169.254.169.254", true),
            ("168.63.129.16", true),
            ("::ffff:169.254.0.1", true),
            ("fe80::1", true),
            ("168.63.129.17", false),
            ("127.0.0.1", false),
        ] {
            let found = super::is_metadata_address(address.parse().unwrap());
            assert_eq!(found, expected, "{address}");
        }
    }
}
