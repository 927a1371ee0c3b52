//! What a builder is given, and what it hands back.

use crate::azure::site::SiteArgs;
use crate::components::Component;
use crate::host::files::Staging;
use crate::image::artifact::Artifact;
use crate::image::record::{BaseUsed, Candidate, Output, Uncommitted};
use crate::image::version::ImageVersion;
use crate::packer::journal::Journal;
use crate::packer::secrets::Secrets;
use crate::plan::Plan;
use crate::plan::files::File;
use crate::triage::Signatures;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// In the staging folder: what the guest wrote to its console, which a failed build keeps.
pub const SERIAL_LOG: &str = "serial.log";

/// What holds for every target of one command.
pub struct Options {
    /// The workspace's folder.
    pub root: PathBuf,
    pub out: PathBuf,
    pub overwrite: bool,
    pub use_layers: bool,
    pub offline: bool,
    /// Leave out what only a release needs.
    pub quick: bool,
    /// A package that the lock's pins lack fails the build.
    pub locked: bool,
    pub preflight: bool,
    pub site: SiteArgs,
    pub signatures: Signatures,
    pub revision: Revision,
}

/// What git says of the workspace as the command starts.
#[derive(Default)]
pub struct Revision {
    pub commit: Option<String>,
    pub repository: Option<String>,
    pub uncommitted: Option<Uncommitted>,
}

/// One image to make.
#[derive(Clone)]
pub struct Job {
    pub plan: Plan,
    pub version: ImageVersion,
    /// Where its outputs go.
    pub folder: PathBuf,
    pub secrets: Secrets,
    /// A finished image to start from, in place of the plan's base.
    pub parent: Option<Artifact>,
}

/// A job while it runs.
pub struct Work<'a> {
    pub job: &'a Job,
    pub options: &'a Options,
    pub journal: Journal,
    pub started_at: chrono::DateTime<chrono::Utc>,
    pub staging: &'a Staging,
    /// Becomes the output folder.
    pub result: &'a Path,
}

/// What no plan can know. `build::inputs` gathers it.
pub struct Inputs {
    /// The plan's, with the generated ones made and the lists of components pointing at the cache.
    pub files: Vec<File>,
    /// The plan's, with the digests of what the host has fetched.
    pub components: Vec<Component>,
    /// One exact image, where the plan may say `latest`.
    pub base: Option<BaseUsed>,
    pub unplanned: Digests,
}

/// Of generators' programs, generated files and unlocked downloads, by what they are.
pub type Digests = BTreeMap<String, String>;

pub struct Made {
    pub base: BaseUsed,
    pub candidate: Option<Candidate>,
    /// The folder of what came from the guest.
    pub records: PathBuf,
    pub tools: BTreeMap<String, String>,
    /// What it has put in the result folder itself.
    pub outputs: BTreeMap<String, Output>,
}
