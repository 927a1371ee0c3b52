//! The operating system of an image, as exactly as it can be asked for again: its base and its packages.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum BaseUsed {
    Bootstrap {
        suite: String,
        made_at: DateTime<Utc>,
    },
    CloudImage {
        source: String,
        sha256: String,
    },
    Marketplace {
        publisher: String,
        offer: String,
        sku: String,
        version: String,
    },
    Gallery {
        id: String,
    },
}

impl BaseUsed {
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Bootstrap { .. } | Self::CloudImage { .. })
    }
}

impl fmt::Display for BaseUsed {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bootstrap { suite, .. } => write!(to, "a bootstrap of {suite}"),
            Self::CloudImage { source, sha256 } => write!(to, "{source} with the SHA-256 {sha256}"),
            Self::Marketplace {
                publisher,
                offer,
                sku,
                version,
            } => write!(to, "{publisher}:{offer}:{sku}:{version}"),
            Self::Gallery { id } => to.write_str(id),
        }
    }
}

/// `NAME=VERSION`. An image may have two versions of one name, as rpm keeps kernels.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Package {
    pub name: String,
    pub version: String,
}

impl Package {
    /// `wanted` may leave out the epoch and the end or be a glob, as a manifest's versions may.
    pub fn has_version(&self, wanted: &str) -> bool {
        let bare = |version| str::rsplit(version, ':').next().unwrap_or_default();
        if wanted.contains('*') {
            let glob = globset::Glob::new(bare(wanted));
            return glob.is_ok_and(|glob| glob.compile_matcher().is_match(bare(&self.version)));
        }
        let rest = bare(&self.version).strip_prefix(bare(wanted).trim_start_matches('v'));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '+', '~', '.']))
    }
}

/// Both parts are written into the settings of a package manager.
impl TryFrom<String> for Package {
    type Error = String;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_plain = |part: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+-._:~^".contains(c);
            part.starts_with(|c: char| c.is_ascii_alphanumeric()) && part.chars().all(is_allowed)
        };
        match text.split_once('=') {
            Some((name, version)) if is_plain(name) && is_plain(version) => Ok(Self {
                name: name.to_owned(),
                version: version.to_owned(),
            }),
            _ => Err(format!("{text:?} is not a package's `NAME=VERSION`")),
        }
    }
}

impl From<Package> for String {
    fn from(package: Package) -> Self {
        format!("{}={}", package.name, package.version)
    }
}

/// By their source package, since a fix comes for all of those at once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Packages(pub BTreeMap<String, BTreeSet<Package>>);

impl Packages {
    pub fn iter(&self) -> impl Iterator<Item = &Package> {
        self.0.values().flatten()
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// The versions of each name.
    pub fn by_name(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let mut versions = BTreeMap::<_, BTreeSet<_>>::new();
        for package in self.iter() {
            let of_name = versions.entry(package.name.as_str()).or_default();
            of_name.insert(package.version.as_str());
        }
        versions
    }

    /// Takes out all packages of each source that is named, or that has a named package.
    pub fn take(&mut self, is_named: impl Fn(&str) -> bool) -> Self {
        let taken = self.0.extract_if(.., |source, packages| {
            is_named(source) || packages.iter().any(|package| is_named(&package.name))
        });
        Self(taken.collect())
    }
}

/// What the lock pins of one target, for the builders that can start from its base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct System {
    pub target: String,
    pub base: BaseUsed,
    pub packages: Packages,
}

#[cfg(test)]
mod tests {
    use super::Package;

    #[test]
    fn a_shorter_version_matches_only_at_the_end_of_a_part() {
        for (has, wanted, matches) in [
            ("1:1.34.10-1.azl3", "1.34.10", true),
            ("1.34.10-1.azl3", "1.34.1", false),
            ("1.6.20~ds1-1", "v1.6.20", true),
            ("1.0-1", "0:1.0-1", true),
            ("1.0-1", "1.0-12", false),
            ("1:1.6-2", "1.6*", true),
            ("1.7-2", "1.6*", false),
        ] {
            let package = Package::try_from(format!("tool={has}")).unwrap();
            assert_eq!(package.has_version(wanted), matches, "{has} {wanted}");
        }
    }
}
