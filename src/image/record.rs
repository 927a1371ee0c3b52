//! `build.json`: what went into an image, and what came out. Later releases only add keys.

pub use crate::components::system::BaseUsed;

use crate::host::{digest, files};
use crate::report::Problem;
use crate::workspace::azure_names::VersionId;
use crate::workspace::component::Placement;
use crate::workspace::declarations::Kind;
use crate::workspace::settings::Platform;
use crate::workspace::target::Target;
use crate::workspace::values::Mode;
use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub const FILE_NAME: &str = "build.json";
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub target: String,
    pub image_version: String,
    pub fingerprint: String,
    pub builder: String,
    pub image: Target,
    pub sku: String,
    pub definition: String,
    /// Null unless the image holds one release.
    #[serde(default)]
    pub kubernetes_version: Option<String>,
    #[serde(default)]
    pub platform: Platform,
    /// Of the workspace, if it is in git.
    pub commit: Option<String>,
    pub started_at: DateTime<Utc>,
    pub seconds: f64,
    pub base: BaseUsed,
    /// Null for a local build.
    #[serde(default)]
    pub candidate: Option<Candidate>,
    /// Null unless the image is pre-provisioned.
    #[serde(default)]
    pub pis: Option<super::pis::Pis>,
    /// Null unless it was built `--like` another.
    #[serde(default)]
    pub like: Option<Likeness>,
    /// Versions by program.
    pub tools: BTreeMap<String, String>,
    pub files: Vec<MappedFile>,
    #[serde(default)]
    pub components: Vec<ComponentUsed>,
    #[serde(default)]
    pub declared: Vec<Declaration>,
    /// The digests of inputs that the fingerprint cannot hold, by what they are.
    #[serde(default)]
    pub unplanned_inputs: BTreeMap<String, String>,
    /// The moment that the lock pinned apt's sources to.
    pub apt_snapshot: Option<String>,
    /// Null unless the host gave one, or the build that this one is like.
    #[serde(default)]
    pub source_date_epoch: Option<u32>,
    pub disk_used_bytes: Option<u64>,
    #[serde(flatten)]
    pub trace: Trace,
    /// The host's work. Tasks may overlap.
    pub tasks: Vec<Timing>,
    /// The other files of the output folder, `build.log` aside.
    pub outputs: BTreeMap<String, Output>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Likeness {
    pub image_version: String,
    pub fingerprint: String,
    pub differences: Vec<Difference>,
}

/// A side is null if that build lacks the thing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Difference {
    pub kind: String,
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
}

/// Where a build on Azure has put its image.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Candidate {
    pub id: VersionId,
    pub location: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MappedFile {
    pub from: String,
    pub to: String,
    pub mode: Mode,
    pub sha256: String,
    pub transient: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ComponentUsed {
    pub name: String,
    pub version: String,
    pub placement: Option<Placement>,
    /// A URL without its token, a reference or a path. Null for the OS's repositories.
    pub source: Option<String>,
    /// Of the file, or in a registry of the manifest, if the host knew it.
    pub sha256: Option<String>,
    /// A file from outside the workspace stood in for it.
    pub local: bool,
}

/// A package, user, unit or the like that the workspace asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    pub kind: Kind,
    pub name: String,
    #[serde(flatten)]
    pub details: BTreeMap<String, serde_json::Value>,
}

/// What happened in the guest. A layer keeps it, so that a cached build records the same.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trace {
    pub steps: Vec<Timing>,
    pub warnings: Vec<String>,
    /// Those that a local guest reached through the gateway.
    pub hosts: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Timing {
    pub name: String,
    pub seconds: f64,
    /// It came from a layer, and the time is that of the build which made the layer.
    #[serde(default)]
    pub cached: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    pub sha256: String,
    pub size: u64,
}

impl Output {
    pub fn of(path: &Path) -> Result<Self> {
        Ok(Self {
            sha256: digest::of_file(path)?,
            size: fs_err::metadata(path)?.len(),
        })
    }
}

impl Record {
    pub fn component_versions(&self) -> Vec<(&str, &str)> {
        Vec::from_iter(self.components.iter().map(|it| (&*it.name, &*it.version)))
    }

    pub fn read(path: &Path) -> Result<Self> {
        let source = files::read_text(path, &path.display().to_string())?;
        let damaged =
            |error| Problem::new(format!("`{}` is not a build record: {error}", source.name));
        let value: serde_json::Value = serde_json::from_str(&source.text).map_err(damaged)?;
        if value["format"]
            .as_u64()
            .is_some_and(|format| format > FORMAT.into())
        {
            let message = format!("`{}` was written by a later release", source.name);
            return Err(Problem::new(message).help("upgrade `vhd`").into());
        }
        Ok(serde_json::from_value(value).map_err(damaged)?)
    }
}
