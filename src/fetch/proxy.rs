//! The company's proxy, as the host's variables or `[network]` name it.

use super::http::{self, CONNECT_TIMEOUT};
use crate::host;
use crate::plan::network::Network;
use crate::report::{Problem, redact};
use anyhow::{Context, Result, ensure};
use std::io::{Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, NextTimeout, TcpConnector, Transport,
};
use url::Url;

const LONGEST_ANSWER: usize = 16 * 1024;

pub struct Proxies {
    pub http: Option<Proxy>,
    pub https: Option<Proxy>,
    bypassed: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Proxy {
    host: String,
    port: u16,
    login: Option<(String, String)>,
}

fn variable(name: &str) -> Option<String> {
    host::variable(name).or_else(|| host::variable(&name.to_uppercase()))
}

impl Proxies {
    pub fn of(network: &Network) -> Result<Self> {
        let proxy = |name| {
            let given = variable(name).or_else(|| variable("all_proxy"));
            let given = given.or_else(|| network.proxy.clone());
            given.map(|text| Proxy::parse(name, &text)).transpose()
        };
        let listed = variable("no_proxy").unwrap_or_default();
        let listed = listed
            .split(',')
            .chain(network.no_proxy.iter().map(|s| &**s));
        Ok(Self {
            http: proxy("http_proxy")?,
            https: proxy("https_proxy")?,
            bypassed: listed.map(|entry| entry.trim().to_lowercase()).collect(),
        })
    }

    /// As in curl, an entry covers a host and all below it.
    pub fn bypassed_for(&self, host: &str) -> bool {
        self.bypassed.iter().any(|entry| {
            let domain = entry.trim_start_matches(['*', '.']);
            entry == "*" || host == domain || host.ends_with(&format!(".{domain}"))
        })
    }

    /// A connection to `host`, through the proxy if there is one.
    pub fn tunnel(&self, host: &str, port: u16) -> Result<TcpStream> {
        http::refuse_metadata_host(host)?;
        let Some(proxy) = self.https.as_ref().filter(|_| !self.bypassed_for(host)) else {
            return connect(host, port);
        };
        let mut stream = connect(&proxy.host, proxy.port).context("cannot reach the proxy")?;
        let (to, login) = (format!("{host}:{port}"), proxy.login_header());
        let request = format!("CONNECT {to} HTTP/1.1\r\nHost: {to}\r\n{login}\r\n");
        stream.write_all(request.as_bytes())?;
        stream.set_read_timeout(Some(CONNECT_TIMEOUT))?;
        // Byte by byte, since what follows the answer belongs to the tunnel.
        let (mut answer, mut byte) = (Vec::new(), [0]);
        while !answer.ends_with(b"\r\n\r\n") && answer.len() < LONGEST_ANSWER {
            stream.read_exact(&mut byte)?;
            answer.extend(byte);
        }
        stream.set_read_timeout(None)?;
        let answer = String::from_utf8_lossy(&answer);
        let status = answer.split_whitespace().nth(1).unwrap_or_default();
        ensure!(status == "200", "the proxy answered {status}");
        Ok(stream)
    }
}

fn connect(host: &str, port: u16) -> Result<TcpStream> {
    let mut result = Err(anyhow::anyhow!("{host} has no address"));
    for address in (host.trim_matches(['[', ']']), port).to_socket_addrs()? {
        let is_metadata = http::is_metadata_address(address.ip());
        ensure!(!is_metadata, "{host} leads to a metadata address");
        result = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT).map_err(Into::into);
        if result.is_ok() {
            break;
        }
    }
    result
}

impl Proxy {
    fn parse(name: &str, text: &str) -> Result<Self, Problem> {
        let url = Url::parse(&format!("http://{}", text.trim_start_matches("http://"))).ok();
        let url = url.filter(|url| url.path() == "/");
        let url = url.ok_or_else(|| Problem::new(format!("`{name}` is not `http://HOST:PORT`")))?;
        let decoded = |text| {
            let text = percent_encoding::percent_decode_str(text);
            text.decode_utf8_lossy().into_owned()
        };
        let password = url.password().map(decoded);
        password.iter().for_each(|secret| redact::register(secret));
        Ok(Self {
            host: url.host_str().unwrap_or_default().to_owned(),
            port: url.port_or_known_default().unwrap_or_default(),
            login: password.map(|password| (decoded(url.username()), password)),
        })
    }

    fn login_header(&self) -> String {
        self.login.as_ref().map_or(String::new(), |(user, secret)| {
            let login = http::basic_login(user, secret);
            format!("Proxy-Authorization: {login}\r\n")
        })
    }

    pub fn for_ureq(&self) -> Result<ureq::Proxy> {
        let proxy = ureq::Proxy::builder(ureq::ProxyProtocol::Http);
        let proxy = proxy.host(&self.host).port(self.port);
        Ok(match &self.login {
            Some((user, password)) => proxy.username(user).password(password).build()?,
            None => proxy.build()?,
        })
    }
}

/// Sends plain HTTP to a proxy as `GET http://host/path`. ureq would ask for a tunnel to
/// port 80, which proxies commonly refuse.
#[derive(Clone, Debug)]
pub struct AbsoluteForm(pub Proxy);

impl Resolver for AbsoluteForm {
    fn resolve(
        &self,
        _: &ureq::http::Uri,
        config: &ureq::config::Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let proxy = format!("http://{}:{}", self.0.host, self.0.port).parse();
        let proxy = proxy.map_err(|_| ureq::Error::InvalidProxyUrl)?;
        DefaultResolver::default().resolve(&proxy, config, timeout)
    }
}

impl Connector for AbsoluteForm {
    type Out = ToProxy;

    fn connect(
        &self,
        details: &ConnectionDetails<'_>,
        chained: Option<()>,
    ) -> Result<Option<ToProxy>, ureq::Error> {
        let authority = details.uri.authority().map_or("", |found| found.as_str());
        let host = authority.rsplit('@').next().unwrap_or_default();
        let inner = TcpConnector::default().connect(details, chained)?;
        Ok(inner.map(|inner| ToProxy {
            inner: Box::new(inner),
            start: format!("GET http://{host}/"),
            login: format!("\r\n{}", self.0.login_header()),
        }))
    }
}

#[derive(Debug)]
pub struct ToProxy {
    inner: Box<dyn Transport>,
    start: String,
    login: String,
}

impl Transport for ToProxy {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    /// Only GET is sent, so each output is one whole request.
    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        let output = self.inner.buffers().output();
        let request = String::from_utf8_lossy(&output[..amount])
            .replacen("GET /", &self.start, 1)
            .replacen("\r\n", &self.login, 1);
        (&mut *output).write_all(request.as_bytes())?;
        self.inner.transmit_output(request.len(), timeout)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.inner.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }
}
