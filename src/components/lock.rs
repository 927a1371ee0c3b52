//! `vhd.lock`: what each download was when it was reviewed.

use super::system::System;
use super::{Component, shown};
use crate::report::{Problem, Source};
use crate::workspace::Workspace;
use crate::workspace::component::{Sha256, is_sha256};
use crate::workspace::document::{explain, has_format};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub const LOCK: &str = "vhdbuilder/vhd.lock";
const FORMAT: i64 = 1;
/// Written only for a lock that pins OS packages, so that earlier releases can read any other.
const FORMAT_WITH_SYSTEMS: i64 = 2;
const HEADING: &str = "# Written by `vhd lock`. Commit it, and do not edit it.\n";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    format: i64,
    /// The digest of the builtin workspace, if this one extends it.
    pub builtin: Option<String>,
    pub apt_snapshot: Option<Snapshot>,
    /// The version that `latest` stands for, by `publisher:offer:sku`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub bases: BTreeMap<String, String>,
    /// The digest of each image and artifact, by its reference.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<String, Digest>,
    #[serde(
        default,
        rename = "download",
        skip_serializing_if = "BTreeSet::is_empty"
    )]
    pub downloads: BTreeSet<Download>,
    #[serde(default, rename = "system", skip_serializing_if = "Vec::is_empty")]
    pub systems: Vec<System>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Download {
    pub name: String,
    pub version: String,
    /// Without its token, which may be renewed.
    pub url: String,
    pub sha256: Sha256,
    pub size: u64,
}

/// `sha256:` and the hex digits.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

/// A moment in UTC, as snapshot services name it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(try_from = "String")]
pub struct Snapshot(pub String);

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = Some(text).filter(|text| text.strip_prefix("sha256:").is_some_and(is_sha256));
        text.map(Self)
            .ok_or("a digest is `sha256:` and 64 hex digits")
    }
}

impl Snapshot {
    pub const PATTERN: &str = "%Y%m%dT%H%M%SZ";
}

impl TryFrom<String> for Snapshot {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let moment = chrono::NaiveDateTime::parse_from_str(&text, Self::PATTERN);
        let moment = moment.map_err(|_| "a snapshot is written `YYYYMMDDTHHMMSSZ`")?;
        Ok(Self(moment.format(Self::PATTERN).to_string()))
    }
}

impl Download {
    pub fn is_for(&self, component: &Component) -> bool {
        (&self.name, &self.version) == (&component.name, &component.version)
            && component.url.as_deref().map(shown).as_ref() == Some(&self.url)
    }
}

impl Lock {
    /// `None` if the workspace has no lock.
    pub fn read(workspace: &Workspace) -> Result<Option<Self>> {
        let Some(tree) = workspace.tree_with(LOCK) else {
            return Ok(None);
        };
        Ok(Some(Self::parse(&tree.text(LOCK)?)?))
    }

    fn parse(source: &Arc<Source>) -> Result<Self, Problem> {
        let help = "restore it, or delete it and run `vhd lock`";
        has_format(source, FORMAT_WITH_SYSTEMS).map_err(|problem| {
            if problem.help.is_empty() {
                problem.help(help)
            } else {
                problem
            }
        })?;
        toml::from_str(&source.text).map_err(|error| explain(&error, source).help(help))
    }

    pub fn text(&self) -> Result<String> {
        let lock = Self {
            format: match self.systems.is_empty() {
                true => FORMAT,
                false => FORMAT_WITH_SYSTEMS,
            },
            ..self.clone()
        };
        Ok(format!("{HEADING}{}", toml::to_string_pretty(&lock)?))
    }

    pub fn sha256_of(&self, component: &Component) -> Option<&str> {
        let url = component.download()?;
        match component.is_in_registry() {
            true => self.images.get(url)?.0.strip_prefix("sha256:"),
            false => Some(
                &self
                    .downloads
                    .iter()
                    .find(|d| d.is_for(component))?
                    .sha256
                    .0,
            ),
        }
    }

    /// A hash in a manifest or in an image's name wins.
    pub fn apply(&self, components: &mut [Component]) {
        for component in components.iter_mut().filter(|c| c.sha256.is_none()) {
            component.sha256 = self.sha256_of(component).map(str::to_owned);
        }
    }

    pub fn record(&mut self, component: &Component, sha256: &str, size: u64) {
        let url = component.download().unwrap_or_default();
        if component.is_in_registry() {
            self.images
                .insert(url.to_owned(), Digest(format!("sha256:{sha256}")));
            return;
        }
        self.downloads.retain(|entry| !entry.is_for(component));
        self.downloads.insert(Download {
            name: component.name.clone(),
            version: component.version.clone(),
            url: shown(url),
            sha256: Sha256(sha256.to_owned()),
            size,
        });
    }

    /// Drops what none of `used` needs, and returns the names of it.
    pub fn prune(&mut self, used: &[Component]) -> Vec<String> {
        let used = || used.iter().filter(|c| c.download().is_some());
        let is_idle = |name: &String, _: &mut Digest| !used().any(|c| c.download() == Some(name));
        let images = self.images.extract_if(.., is_idle).map(|(name, _)| name);
        let downloads = self
            .downloads
            .extract_if(.., |entry| !used().any(|c| entry.is_for(c)));
        images.chain(downloads.map(|entry| entry.url)).collect()
    }
}
