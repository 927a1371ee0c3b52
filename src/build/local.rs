//! A build on this machine: from the deepest cached layer, run by run, to a VHD.

use super::layers::{self, Checkpoint};
use super::output::Made;
use super::{Work, inspect, overlap, prune};
use crate::builder::store::{self, Layer, Store};
use crate::builder::{self, DISK, base};
use crate::fetch::Fetcher;
use crate::host::{digest, sparse};
use crate::image::record::{BaseUsed, Output, Record};
use crate::image::vhd;
use crate::packer::recipe::Recipe;
use crate::packer::render::render;
use crate::packer::run::{Invocation, Packer};
use crate::plan::Plan;
use anyhow::{Context, Result};
use chrono::{DateTime, TimeDelta, Utc};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub const RUN_FOLDER: &str = "run";

/// What the disk in the run's folder descends from.
struct Lineage {
    base: BaseUsed,
    expires_at: Option<DateTime<Utc>>,
}

struct Local<'a> {
    work: &'a Work<'a>,
    plan: &'a Plan,
    fetcher: Fetcher,
    store: Store,
    folder: PathBuf,
    disk: PathBuf,
}

pub fn build(work: &Work<'_>, plan: &Plan) -> Result<Made> {
    let folder = work.staging.folder(RUN_FOLDER)?;
    let local = Local {
        work,
        plan,
        fetcher: Fetcher::new(&plan.network, work.options.offline)?,
        store: Store::open()?,
        disk: folder.join(DISK),
        folder,
    };
    let mut checkpoints = layers::checkpoints(plan, Some(work.job.version.as_str()))?;
    if !work.options.use_layers || work.job.parent.is_some() {
        checkpoints.truncate(1);
    }
    let packer = Packer::find()?;
    let (reached, mut lineage) = local.start(&checkpoints)?;
    for checkpoint in &checkpoints[reached + 1..] {
        lineage = local.advance(&packer, checkpoint, lineage)?;
    }
    let first_stage = checkpoints.last().map_or(0, |last| last.stages.end);
    local.run(&packer, first_stage..plan.stages.len())?;

    let name = format!("{}.vhd", plan.target.name);
    let inspect = || inspect::disk(&local.disk, plan, &local.folder.join("records"));
    work.journal.task("inspect the disk", inspect)?;
    let output = work
        .journal
        .task("write the VHD", || local.finish(&work.result.join(&name)))?;
    Ok(Made {
        candidate: None,
        base: lineage.base,
        records: local.folder.join("records"),
        tools: BTreeMap::from([("packer".to_owned(), packer.version.to_string())]),
        outputs: BTreeMap::from([(name, output)]),
    })
}

impl Local<'_> {
    /// Puts a disk in place, and says which checkpoint it is.
    fn start(&self, checkpoints: &[Checkpoint]) -> Result<(usize, Lineage)> {
        let journal = &self.work.journal;
        if let Some(parent) = &self.work.job.parent {
            journal.task("copy the parent image", || {
                base::copy_raw(parent, &self.disk)
            })?;
            return Ok((
                0,
                Lineage {
                    base: Record::beside(parent)?.base,
                    expires_at: None,
                },
            ));
        }
        for (index, checkpoint) in checkpoints.iter().enumerate().rev() {
            if let Some(lineage) = self.restore(checkpoint)? {
                return Ok((index, lineage));
            }
        }
        let base = checkpoints.first().context("a build has no base")?;
        let _claim = self.store.claim(&base.key)?;
        if self.store.find_fresh(&base.key).is_none() {
            let root = &self.work.options.root;
            journal.task("make the base", || {
                base::make(self.plan, root, &self.fetcher, journal)
            })?;
        }
        Ok((
            0,
            self.restore(base)?
                .context("the base was pruned as soon as it was made")?,
        ))
    }

    fn restore(&self, checkpoint: &Checkpoint) -> Result<Option<Lineage>> {
        let Some(held) = self.store.find_fresh(&checkpoint.key) else {
            return Ok(None);
        };
        let journal = &self.work.journal;
        journal.task(
            &format!("start from the cached {} layer", checkpoint.name()),
            || held.copy_to(&self.disk),
        )?;
        let Layer {
            base,
            expires_at,
            mut trace,
            ..
        } = held.layer;
        trace.steps.iter_mut().for_each(|step| step.cached = true);
        trace
            .warnings
            .iter()
            .for_each(|warning| journal.say(format!("warning: {warning}")));
        *journal.trace() = trace;
        Ok(Some(Lineage { base, expires_at }))
    }

    /// Takes the disk to the next checkpoint, unless another build has just done so.
    fn advance(&self, packer: &Packer, checkpoint: &Checkpoint, below: Lineage) -> Result<Lineage> {
        let journal = &self.work.journal;
        let _claim = self.store.claim(&checkpoint.key)?;
        if let Some(lineage) = self.restore(checkpoint)? {
            return Ok(lineage);
        }
        let why = checkpoint.why_missing(self.plan, &self.store);
        journal.say(format!("building the {} layer ({why})", checkpoint.name()));
        let made_at = Utc::now();
        self.run(packer, checkpoint.stages.clone())?;
        let own_expiry = made_at + TimeDelta::hours(self.plan.settings.local.layer_hours().into());
        let expires_at = Some(
            below
                .expires_at
                .map_or(own_expiry, |below| below.min(own_expiry)),
        );
        let layer = Layer {
            format: store::FORMAT,
            key: checkpoint.key.clone(),
            target: self.plan.target.name.clone(),
            stage: checkpoint.stage.clone(),
            inputs: checkpoint.inputs.clone(),
            made_at,
            expires_at,
            base: below.base.clone(),
            trace: journal.trace().clone(),
        };
        journal.task(&format!("keep the {} layer", checkpoint.name()), || {
            self.store
                .add(|disk| sparse::copy(&self.disk, disk).map(|()| layer))?;
            prune::layers(&self.store)
        })?;
        Ok(Lineage {
            expires_at,
            ..below
        })
    }

    fn run(&self, packer: &Packer, stages: Range<usize>) -> Result<()> {
        let (job, journal) = (self.work.job, &self.work.journal);
        let names: Vec<&str> = self.plan.stages[stages.clone()]
            .iter()
            .map(|stage| stage.name.as_str())
            .collect();
        let recipe = Recipe {
            plan: self.plan,
            version: &job.version,
            stages,
        };
        journal.task(&format!("run {}", names.join(", ")), || {
            render(&recipe, &self.folder)?;
            let invocation = Invocation {
                packer,
                recipe: &recipe,
                folder: &self.folder,
                secrets: &job.secrets,
                journal,
            };
            builder::run_locally(&invocation, &self.fetcher)
        })
    }

    fn finish(&self, vhd: &Path) -> Result<Output> {
        let identity = format!(
            "{} {}",
            self.work.staging.path().display(),
            self.work.started_at
        );
        vhd::append_footer(&self.disk, Sha256::digest(identity)[..16].try_into()?)?;
        fs_err::rename(&self.disk, vhd)?;
        let file = fs_err::File::open(vhd)?;
        let ((), sha256) = overlap(|| Ok(file.sync_all()?), || digest::of_file(vhd))?;
        Ok(Output {
            sha256,
            size: file.metadata()?.len(),
        })
    }
}
