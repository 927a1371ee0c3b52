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
use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub const FILE_NAME: &str = "build.json";
pub const FORMAT: u32 = 1;
/// The steps that `vhd` adds to hold OS packages to their pins, and to release them.
pub const PIN_STEPS: [&str; 2] = ["vhd-hold-packages", "vhd-release-packages"];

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
    /// It was built with `--quick`, so its disk's `sha256` is empty, and it is not for a release.
    #[serde(default)]
    pub quick: bool,
    /// Null unless the image holds one release.
    #[serde(default)]
    pub kubernetes_version: Option<String>,
    #[serde(default)]
    pub platform: Platform,
    /// Of the workspace, if it is in git.
    pub commit: Option<String>,
    /// The URL of git's remote `origin`, without a login.
    #[serde(default)]
    pub repository: Option<String>,
    /// As the command started. Null if that is not known.
    #[serde(default)]
    pub uncommitted: Option<Uncommitted>,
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
    /// Of the root file system before generalisation, with caches and the staging folder.
    pub disk_used_bytes: Option<u64>,
    /// Null if the finished image was not measured.
    #[serde(default)]
    pub size: Option<super::size::Size>,
    /// Of each step's script and its own variables, by name. Null in a record of an earlier release.
    #[serde(default)]
    pub step_digests: Option<BTreeMap<String, String>>,
    #[serde(flatten)]
    pub trace: Trace,
    /// The host's work. Tasks may overlap.
    pub tasks: Vec<Timing>,
    /// The other files of the output folder, but for `build.log` and the provenance, which names this one.
    pub outputs: BTreeMap<String, Output>,
}

/// The files that are not as the commit has them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Uncommitted {
    pub count: usize,
    /// The first of them, from the top of the repository.
    pub paths: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Likeness {
    pub image_version: String,
    pub fingerprint: String,
    /// Of its `build.json`.
    #[serde(default)]
    pub sha256: Option<String>,
    /// Beside those of its snapshot or kept folder, so that a repeat of it needs them too.
    #[serde(default)]
    pub had_todays_sources: bool,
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

impl Uncommitted {
    const MOST_PATHS: usize = 100;

    pub fn of(paths: BTreeSet<String>) -> Self {
        Self {
            count: paths.len(),
            paths: paths.into_iter().take(Self::MOST_PATHS).collect(),
        }
    }

    /// Of an image that is made from another. What is not known of one is not known of both.
    pub fn of_both(one: Option<Self>, other: Option<Self>) -> Option<Self> {
        let is_known = one.is_some() && other.is_some();
        let sides = Vec::from_iter(one.into_iter().chain(other));
        let least = sides.iter().map(|side| side.count).max()?;
        let mut both = Self::of(sides.into_iter().flat_map(|side| side.paths).collect());
        both.count = both.count.max(least);
        (is_known || both.count > 0).then_some(both)
    }

    /// `None` if all was committed.
    pub fn listed(&self) -> Option<String> {
        let shown = self.paths.iter().take(5).map(|path| format!("`{path}`"));
        let shown = Vec::from_iter(shown);
        match self.count.saturating_sub(shown.len()) {
            _ if self.count == 0 => None,
            0 => Some(shown.join(", ")),
            more => Some(format!("{} and {more} more", shown.join(", "))),
        }
    }
}

impl Record {
    /// Each step with what can be compared with those of `other`: its digest if both records have
    /// digests, and otherwise only that it was run.
    pub fn steps_beside<'a>(&'a self, other: &Self) -> BTreeMap<&'a String, &'a str> {
        let mut steps: BTreeMap<_, _> = match (&self.step_digests, &other.step_digests) {
            (Some(own), Some(_)) => own.iter().map(|(name, it)| (name, it.as_str())).collect(),
            _ => (self.trace.steps.iter().map(|step| (&step.name, "run"))).collect(),
        };
        steps.retain(|name, _| !PIN_STEPS.contains(&name.as_str()));
        steps
    }

    pub fn ended_at(&self) -> Option<DateTime<Utc>> {
        let lasted = TimeDelta::try_milliseconds((self.seconds * 1000.0) as i64)?;
        self.started_at.checked_add_signed(lasted)
    }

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
