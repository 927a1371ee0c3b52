//! The `[network]` tables of a workspace, checked and merged.

mod guest;

use crate::components::Reference;
use crate::report::Problem;
use crate::workspace::content::Reading;
use crate::workspace::network::Kept;
use crate::workspace::{Author, Entry, Workspace};
use anyhow::Result;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use url::Url;

/// Where a local guest finds the gateway, on its own loopback.
pub const GUEST_GATEWAY_PORT: u16 = 3128;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Network {
    /// What may be reached does not change what is built, so it is not in the fingerprint.
    #[serde(skip)]
    allow: BTreeSet<String>,
    #[serde(skip)]
    deny: BTreeSet<String>,
    pub proxy: Option<String>,
    pub no_proxy: Vec<String>,
    /// One PEM block each.
    pub ca_certificates: Vec<String>,
    /// Neither side ends in `/`.
    pub mirrors: BTreeMap<String, String>,
    pub keep: Vec<Kept>,
    pub registry_logins: Option<String>,
    pub apt_snapshot: Option<String>,
    /// With `apt_snapshot`, the sources that it replaces, and by what.
    pub pinned_sources: BTreeMap<String, String>,
    #[serde(skip)]
    snapshots: BTreeMap<String, String>,
    #[serde(skip)]
    has_own_snapshots: bool,
    /// A folder of `vhd fetch --into` that answers before the network does.
    #[serde(skip)]
    pub kept_in: Option<PathBuf>,
    /// Such a folder, to fill.
    #[serde(skip)]
    pub keep_in: Option<PathBuf>,
    /// A package is let go, and must not be taken from a snapshot or a kept folder.
    #[serde(skip)]
    pub(super) needs_today: bool,
}

impl Network {
    pub fn of(workspace: &Workspace) -> Result<Self> {
        let mut network = Self::default();
        for document in &workspace.documents {
            let entry = &document.manifest.network;
            for (written, known) in [
                (&entry.allow, &mut network.allow),
                (&entry.deny, &mut network.deny),
            ] {
                for host in written {
                    known.insert(host_pattern(host).map_err(|p| p.at(&document.origin(host)))?);
                }
            }
            if let Some(proxy) = &entry.proxy {
                network.proxy = Some(proxy_url(proxy).map_err(|p| p.at(&document.origin(proxy)))?);
            }
            for path in &entry.ca_certificates {
                let origin = document.origin(path);
                let content = workspace.require(&path.0, Reading::Script, &origin)?;
                let found = certificates(content.text().unwrap_or_default());
                network
                    .ca_certificates
                    .extend(found.map_err(|p| p.at(&origin))?);
            }
            for (from, to) in &entry.mirrors {
                let (from, to) = mirror(from, to).map_err(|p| p.at(&document.origin(to)))?;
                network.mirrors.insert(from, to);
            }
            for (from, to) in &entry.snapshots {
                let (from, to) = mirror(from, to).map_err(|p| p.at(&document.origin(to)))?;
                network.snapshots.insert(from, to);
                network.has_own_snapshots |= document.author != Author::Builtin;
            }
            if let Some(variable) = &entry.registry_logins {
                network.registry_logins = Some(variable.0.clone());
            }
            network.no_proxy.extend(entry.no_proxy.iter().cloned());
            network.keep.extend(&entry.keep);
        }
        Ok(network)
    }

    pub(super) fn allow_host_of(&mut self, url: &str) {
        self.allow.extend(host_and_port(url));
    }

    /// The allowed ports of the host's loopback. No program asks a proxy for those, so a local
    /// guest gets each on its own loopback.
    pub fn forwarded_ports(&self) -> BTreeSet<u16> {
        let mirrors = self.mirrors.values().filter_map(|it| host_and_port(it));
        let allowed = self.allow.iter().cloned().chain(mirrors);
        let allowed = allowed.filter(|entry| !self.deny.contains(entry));
        allowed.filter_map(|entry| forwarded_port(&entry)).collect()
    }

    /// A snapshot service may itself have a mirror.
    pub(super) fn pin_snapshot(&mut self, snapshot: &str) {
        let pinned = self.snapshots.iter().map(|(from, pattern)| {
            (
                from.clone(),
                self.mirrored(&pattern.replace("{snapshot}", snapshot)),
            )
        });
        self.pinned_sources = pinned.collect();
        self.apt_snapshot = Some(snapshot.to_owned());
    }

    /// The same, with no snapshot.
    pub fn today(&self) -> Self {
        Self {
            apt_snapshot: None,
            pinned_sources: BTreeMap::new(),
            ..self.clone()
        }
    }

    /// A workspace that maps sources of its own is taken to know which its targets have.
    pub fn has_snapshot_of(&self, apt_sources: Option<&[String]>) -> bool {
        let is_mapped = |source: &String| {
            let mut starts = self.snapshots.keys();
            starts.any(|start| format!("{source}/").starts_with(&format!("{start}/")))
        };
        match apt_sources {
            Some([]) => false,
            Some(sources) => self.has_own_snapshots || sources.iter().any(is_mapped),
            None => !self.snapshots.is_empty(),
        }
    }

    fn replacements(&self) -> BTreeMap<&String, &String> {
        self.mirrors.iter().chain(&self.pinned_sources).collect()
    }

    pub fn mirrored_image(&self, image: &Reference) -> Result<Reference, Problem> {
        let name = image.name();
        let whole = image.to_string();
        Reference::parse(&format!("{}{}", self.mirrored(&name), &whole[name.len()..]))
    }

    /// Where a URL or an image is really taken from. The longest prefix wins.
    pub fn mirrored(&self, source: &str) -> String {
        let replaced = self
            .replacements()
            .into_iter()
            .rev()
            .find_map(|(from, to)| {
                let rest = source.strip_prefix(from.as_str())?;
                let ends_a_part = rest.is_empty() || rest.starts_with('/');
                ends_a_part.then(|| format!("{to}{rest}"))
            });
        replaced.unwrap_or_else(|| source.to_owned())
    }

    /// A mirror's host needs no entry of its own.
    pub fn allows(&self, host: &str, port: u16) -> bool {
        let host = host.trim_end_matches('.').to_lowercase();
        let covers = |pattern: &String| {
            let name = match pattern.rsplit_once(':').filter(|_| !pattern.ends_with(']')) {
                Some((name, wanted)) if wanted.parse() == Ok(port) => name,
                None if matches!(port, 80 | 443) => pattern,
                _ => return false,
            };
            match name.strip_prefix('*') {
                Some(domain) => host.ends_with(domain),
                None => host == name,
            }
        };
        let is_mirror = self.replacements().values().any(|mirror| {
            with_scheme(mirror).is_ok_and(|url| {
                url.host_str() == Some(&host) && url.port_or_known_default() == Some(port)
            })
        });
        (is_mirror || self.allow.iter().any(covers)) && !self.deny.iter().any(covers)
    }
}

fn host_and_port(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    Some(format!(
        "{}:{}",
        url.host_str()?,
        url.port_or_known_default()?
    ))
}

/// Only root may listen below 1024, and a QEMU guest's tunnels are the build user's.
fn forwarded_port(entry: &str) -> Option<u16> {
    let (host, port) = entry.rsplit_once(':')?;
    let port = port
        .parse()
        .ok()
        .filter(|it| *it >= 1024 && *it != GUEST_GATEWAY_PORT);
    port.filter(|_| matches!(host, "127.0.0.1" | "localhost"))
}

/// The entries of `allow` that are on loopback, and that no guest could use.
pub(super) fn warnings(workspace: &Workspace) -> Vec<Problem> {
    let entries = workspace.entries(|manifest| &manifest.network.allow);
    let idle = entries.filter(|entry| {
        let entry = entry.to_lowercase();
        matches!(entry.split(':').next(), Some("127.0.0.1" | "localhost"))
            && forwarded_port(&entry).is_none()
    });
    let help = format!("give a port from 1024 on, other than the gateway's {GUEST_GATEWAY_PORT}");
    let warn = |entry: Entry<'_, String>| {
        Problem::new(format!("a guest cannot reach `{}` of this machine", *entry))
            .at(&entry.origin())
            .help(&help)
    };
    idle.map(warn).collect()
}

fn with_scheme(text: &str) -> Result<Url, url::ParseError> {
    match text.contains("://") {
        true => Url::parse(text),
        false => Url::parse(&format!("https://{text}")),
    }
}

fn host_pattern(text: &str) -> Result<String, Problem> {
    let name = text.strip_prefix("*.").unwrap_or(text);
    if name.contains(['/', '@', '*', '?', '#']) || with_scheme(name).is_err() {
        return Err(Problem::new(format!("`{text}` is not a host"))
            .help("write `HOST`, `HOST:PORT` or `*.DOMAIN`"));
    }
    Ok(text.to_lowercase())
}

pub(super) fn without_login(url: &Url, help: &str) -> Result<(), Problem> {
    match url.password() {
        None if url.username().is_empty() => Ok(()),
        password => {
            crate::report::redact::register(password.unwrap_or(url.username()));
            Err(Problem::new("a login here would be recorded with every build").help(help))
        }
    }
}

fn proxy_url(text: &str) -> Result<String, Problem> {
    let url = Url::parse(text).ok().filter(|url| url.scheme() == "http");
    let url = url.ok_or_else(|| Problem::new("a proxy is written `http://HOST:PORT`"))?;
    without_login(
        &url,
        "put it in the variables `http_proxy` and `https_proxy`",
    )?;
    let port = url.port_or_known_default().unwrap_or_default();
    Ok(format!(
        "http://{}:{port}",
        url.host_str().unwrap_or_default()
    ))
}

fn mirror(from: &str, to: &str) -> Result<(String, String), Problem> {
    for side in [from, to] {
        let url = with_scheme(side).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https")
                && url.query().is_none()
                && !side.contains(char::is_whitespace)
        });
        let url = url.ok_or_else(|| {
            Problem::new("a mirror is the start of a URL or of an image's name, without a query")
        })?;
        without_login(&url, "log in to a registry with `docker login`")?;
    }
    if from.contains("://") != to.contains("://") {
        return Err(Problem::new(format!("`{to}` cannot stand in for `{from}`"))
            .help("give both a scheme for downloads, and neither for images"));
    }
    let trimmed = |side: &str| side.trim_end_matches('/').to_owned();
    Ok((trimmed(from), trimmed(to)))
}

fn certificates(text: &str) -> Result<Vec<String>, Problem> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = text.split(BEGIN).skip(1);
    let blocks =
        bodies.filter_map(|rest| Some(format!("{BEGIN}{}{END}\n", rest.split_once(END)?.0)));
    let blocks: Vec<String> = blocks.collect();
    if blocks.is_empty() {
        return Err(Problem::new("this file holds no PEM certificate")
            .help("convert a DER file with `openssl x509 -inform der`"));
    }
    Ok(blocks)
}
