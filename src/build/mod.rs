//! Builds targets: checks first, and then for each its inputs, its builder and its outputs.

pub mod debug;
mod generate;
mod inputs;
pub mod keep;
mod leftovers;
mod likeness;
mod output;
pub mod pis;
pub mod rendering;
pub mod revision;
mod secrets;

pub use leftovers::FailedBuild;

use crate::builder;
use crate::builder::job::{Digests, Job, Options, Work};
use crate::builder::preflight::{Intent, SIGN_IN, Start, Terms};
use crate::host::cancel;
use crate::host::files::{self, Staging};
use crate::image::artifact::{self, Artifact};
use crate::image::version::ImageVersion;
use crate::packer::journal::Journal;
use crate::packer::run::Packer;
use crate::packer::secrets::Secrets;
use crate::plan::Plan;
use crate::report::Problem;
use anyhow::{Result, bail};
use output::Existing;
use std::path::Path;

/// What one target of `vhd build` comes to.
pub trait Task: Sync {
    /// The one whose image is the result.
    fn job(&self) -> &Job;

    /// Finds what on this machine would stop it. Gives the builds that it is going to run.
    fn check(&self, options: &Options) -> Result<Vec<Intent>>;

    fn run(&self, options: &Options) -> Result<Artifact>;
}

pub fn job(plan: Plan, version: ImageVersion, options: &Options) -> Result<Job> {
    plan.require_supported()?;
    builder::require_suitable(&plan)?;
    if options.quick && !plan.builder.makes_disk {
        let problem =
            Problem::new(plan.cannot("`--quick` and `--watch` are for builds on this machine"));
        return Err(problem.into());
    }
    Ok(Job {
        folder: artifact::folder(&options.out, &plan.target.name, version.as_str()),
        secrets: secrets::read(&plan, &Secrets::default())?,
        parent: None,
        plan,
        version,
    })
}

impl Task for Job {
    fn job(&self) -> &Job {
        self
    }

    fn check(&self, options: &Options) -> Result<Vec<Intent>> {
        if built(self, options)?.is_some() {
            return Ok(Vec::new());
        }
        require_builder(self, options)?;
        Ok(vec![intent(self)])
    }

    fn run(&self, options: &Options) -> Result<Artifact> {
        // A job that never started must not replace what its last failure left.
        cancel::check()?;
        let (name, folder) = (&self.plan.target.name, self.folder.display());
        match output::existing(self, options, || inputs::unplanned(self, options))? {
            Existing::Same(mut artifact) => {
                likeness::judge(self, options, &self.folder, &mut artifact.record)?;
                let doubt = match inputs::has_unseen_downloads(&self.plan) {
                    true => ", unless a download has changed that `vhd lock` has not pinned",
                    false => "",
                };
                crate::report::note(format!("{name}: {folder} is up to date{doubt}"));
                return Ok(*artifact);
            }
            // `check` took it to be up to date.
            Existing::Outdated => {
                require_builder(self, options)?;
                preflight(&[intent(self)], 1, options)?;
            }
            Existing::Other => {}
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
        let (journal, version) = (&work.journal, &self.version);
        journal.say(format!("building {version} with {}", self.plan.builder));
        let artifact = build(&work).map_err(|error| leftovers::keep(&work, error))?;
        let seconds = artifact.record.seconds;
        journal
            .progress
            .say(format!("built {folder} in {seconds:.1} s"));
        leftovers::forget(name);
        Ok(artifact)
    }
}

/// Its image, if that is up to date as far as a plan can tell.
fn built(job: &Job, options: &Options) -> Result<Option<Artifact>> {
    match output::existing(job, options, || Ok(Digests::new()))? {
        Existing::Same(artifact) => Ok(Some(*artifact)),
        Existing::Outdated | Existing::Other => Ok(None),
    }
}

fn intent(job: &Job) -> Intent {
    Intent {
        plan: job.plan.clone(),
        version: Some(job.version.clone()),
        start: match &job.parent {
            Some(parent) => Start::Parent(parent.record.candidate.clone()),
            None => Start::Base,
        },
    }
}

/// Reports all that the builders find against `intents`, and fails if any of it is an error.
pub fn preflight(intents: &[Intent], at_once: usize, options: &Options) -> Result<()> {
    if !options.preflight {
        return Ok(());
    }
    let terms = Terms {
        site: &options.site,
        at_once,
        overwrite: options.overwrite,
        is_whole_flow: false,
    };
    let findings = builder::survey(intents, terms);
    cancel::check()?;
    let names = || intents.iter().map(|intent| &intent.plan.target.name);
    findings.print(names().min() != names().max());
    let Some(summary) = findings.summary() else {
        return Ok(());
    };
    if findings.errors().all(|finding| finding.check == SIGN_IN) {
        bail!(summary);
    }
    let help = "if a check is wrong, `--no-preflight` builds without them";
    Err(Problem::new(summary).help(help).into())
}

fn require_builder(job: &Job, options: &Options) -> Result<()> {
    builder::of(&job.plan)?.check(job, options)?;
    Packer::find().map(drop)
}

/// Removes what a power cut or a kill has left of earlier builds.
pub fn sweep(options: &Options) -> Result<()> {
    for folder in [&options.out, &std::env::temp_dir(), Path::new("/dev/shm")] {
        // It may be missing, or read-only.
        let _ = files::sweep(folder);
    }
    builder::cache::sweep()
}

fn build(work: &Work<'_>) -> Result<Artifact> {
    let builder = builder::of(&work.job.plan)?;
    let inputs = inputs::gather(builder, work)?;
    let made = builder.build(work, &inputs)?;
    output::finish(work, &inputs, made)
}
