//! What an image caches: `components.json`, what it means for a target, and the lock.

pub mod architecture;
pub mod archive;
mod catalog;
mod gaps;
pub mod lock;
pub mod placeholders;
mod reference;
mod resolve;
pub mod system;

pub use catalog::{Catalog, malformed};
pub use reference::Reference;
pub use resolve::Platform;

use crate::report::Origin;
use crate::workspace::component::Placement;
use crate::workspace::content::Content;
use serde::Serialize;

pub const CATALOG: &str = "parts/common/components.json";

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// From a URL, from a registry as an OCI artifact, or with no `url` from the OS's repositories.
    Package,
    Image,
}

/// One version of one package or image, for one target.
#[derive(Clone, Debug, Serialize)]
pub struct Component {
    /// Of an image, the last part of its repository.
    pub name: String,
    pub version: String,
    pub kind: Kind,
    /// A URL, or without a scheme a reference into a registry.
    #[serde(serialize_with = "without_token")]
    pub url: Option<String>,
    pub placement: Option<Placement>,
    pub directory: Option<String>,
    /// The Kubernetes minor that it is for.
    pub kubernetes: Option<String>,
    /// Its name in the OS's repositories, if that is another.
    pub package: Option<String>,
    pub programs: Vec<String>,
    pub pinned: bool,
    /// Of the file, or in a registry of the manifest. Null until it is locked or fetched.
    pub sha256: Option<String>,
    pub local: Option<LocalFile>,
    #[serde(skip)]
    pub origin: Origin,
}

/// A file of the host that stands in for a download.
#[derive(Clone, Debug, Serialize)]
pub struct LocalFile {
    /// Without its folder, so that moving it changes no fingerprint.
    pub name: String,
    pub is_in_workspace: bool,
    #[serde(skip)]
    pub path: String,
    #[serde(skip)]
    pub content: Content,
}

impl Component {
    pub fn new(kind: Kind, name: &str, version: &str, origin: &Origin) -> Self {
        Self {
            name: name.to_owned(),
            version: version.to_owned(),
            kind,
            url: None,
            placement: (kind == Kind::Image).then_some(Placement::Image),
            directory: None,
            kubernetes: None,
            package: None,
            programs: Vec::new(),
            pinned: false,
            sha256: None,
            local: None,
            origin: origin.clone(),
        }
    }

    /// What `vhd` downloads for it, and can lock.
    pub fn download(&self) -> Option<&str> {
        let is_ours = self.local.is_none() && self.placement != Some(Placement::Script);
        self.url.as_deref().filter(|_| is_ours)
    }

    pub fn is_in_registry(&self) -> bool {
        self.url.as_ref().is_some_and(|url| !url.contains("://"))
    }

    /// Without `v`, epoch and packaging revision: `1:1.34.10-1.azl3` is `1.34.10`.
    pub fn upstream_version(&self) -> &str {
        let version = self.version.rsplit(':').next().unwrap_or_default();
        let version = version.strip_prefix('v').unwrap_or(version);
        let is_revision = |&(at, _): &(usize, &str)| {
            self.url.is_none() || version[at + 1..].starts_with(|c: char| c.is_ascii_digit())
        };
        let revision = version.match_indices('-').find(is_revision);
        revision.map_or(version, |(at, _)| &version[..at])
    }

    pub fn has_version(&self, version: &str) -> bool {
        version == self.version || version == self.upstream_version()
    }

    pub fn label(&self) -> String {
        format!("`{}` {}", self.name, self.version)
    }
}

fn without_token<S: serde::Serializer>(url: &Option<String>, to: S) -> Result<S::Ok, S::Error> {
    url.as_deref().map(shown).serialize(to)
}

/// A URL without the login or token that it may hold.
pub fn shown(url: &str) -> String {
    let (address, query) = url.split_once('?').map_or((url, ""), |(a, _)| (a, "?***"));
    let Some((scheme, rest)) = address.split_once("://") else {
        return format!("{address}{query}");
    };
    let authority = rest.split('/').next().unwrap_or_default();
    match authority.rfind('@') {
        Some(at) => format!("{scheme}://***{}{query}", &rest[at..]),
        None => format!("{address}{query}"),
    }
}
