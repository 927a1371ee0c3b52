//! Builds targets: checks first, then each build from base to output folder.

mod azure;
mod components;
pub mod generate;
pub mod inspect;
pub mod layers;
mod leftovers;
mod local;
mod output;
pub mod pis;
pub mod prune;
mod secrets;

pub use leftovers::FailedBuild;

use crate::azure::site::SiteArgs;
use crate::builder::{base, requirements};
use crate::host::cancel;
use crate::host::files::Staging;
use crate::image::record::Record;
use crate::image::version::ImageVersion;
use crate::packer::journal::Journal;
use crate::packer::run::{Packer, Secrets};
use crate::plan::{Builder, Plan};
use crate::triage::Signatures;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// What holds for every target of one command.
pub struct Options {
    /// The workspace's folder.
    pub root: PathBuf,
    pub out: PathBuf,
    pub overwrite: bool,
    pub use_layers: bool,
    pub offline: bool,
    pub site: SiteArgs,
    pub signatures: Signatures,
}

/// One image to make.
pub struct Job {
    pub plan: Plan,
    pub version: ImageVersion,
    /// Where its outputs go.
    pub folder: PathBuf,
    pub secrets: Secrets,
    /// A finished image to start from, in place of the plan's base.
    pub parent: Option<PathBuf>,
}

impl Job {
    pub fn new(plan: Plan, version: ImageVersion, options: &Options) -> Result<Self> {
        plan.require_supported()?;
        plan.require_suitable_builder()?;
        Ok(Self {
            folder: options.out.join(&plan.target.name).join(version.as_str()),
            secrets: secrets::read(&plan, &Secrets::default())?,
            parent: None,
            plan,
            version,
        })
    }

    /// Finds what would stop the build, before any build starts.
    pub fn check(&self, options: &Options) -> Result<()> {
        if output::existing(self, options)?.is_some() {
            return Ok(());
        }
        if self.plan.builder.is_local() && self.parent.is_none() {
            prune::default_limit()?;
            base::check(&self.plan, &options.root)?;
        }
        if !self.plan.builder.is_local() {
            azure::check(self, options)?;
        }
        let purpose = format!("a build with `{}`", self.plan.builder);
        requirements::require(&purpose, &requirements::for_plan(&self.plan))?;
        Packer::find().map(drop)
    }

    pub fn run(&self, options: &Options) -> Result<Record> {
        // A job that never started must not replace what its last failure left.
        cancel::check()?;
        let name = &self.plan.target.name;
        if let Some(record) = output::existing(self, options)? {
            crate::report::note(format!("{name}: {} is up to date", self.folder.display()));
            return Ok(record);
        }
        let staging = Staging::inside(&options.out)?;
        let result = staging.folder("result")?;
        let work = Work {
            job: self,
            options,
            journal: Journal::create(name, &result.join("build.log"))?,
            started_at: chrono::Utc::now(),
            staging: &staging,
            result: &result,
        };
        work.journal.say(format!(
            "building {} with {}",
            self.version, self.plan.builder
        ));
        let record = work
            .build()
            .map_err(|error| leftovers::keep(&work, error))?;
        work.journal.progress.say(format!(
            "built {} in {:.1} s",
            self.folder.display(),
            record.seconds
        ));
        leftovers::forget(name);
        Ok(record)
    }
}

/// A job while it runs.
struct Work<'a> {
    job: &'a Job,
    options: &'a Options,
    journal: Journal,
    started_at: chrono::DateTime<chrono::Utc>,
    staging: &'a Staging,
    /// Becomes the output folder.
    result: &'a Path,
}

impl Work<'_> {
    fn build(&self) -> Result<Record> {
        let (plan, made) = match self.job.plan.builder {
            Builder::Azure => azure::build(self)?,
            Builder::Qemu | Builder::Nspawn => local::build(self)?,
        };
        output::publish(self, &plan, made)
    }

    /// With its files generated and its components fetched.
    fn complete_plan(&self) -> Result<Plan> {
        let job = self.job;
        let scratch = self.staging.folder("generated")?;
        let mut plan = generate::make_files(&job.plan, &job.version, &self.options.root, &scratch)?;
        components::fetch(self, &mut plan)?;
        Ok(plan)
    }
}
