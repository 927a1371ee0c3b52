//! A build on this machine: from the deepest cached layer, run by run, to a finished disk.

use super::layers::{self, Checkpoint};
use super::store::{self, Held, Layer, Listed, Store};
use super::{DISK, Local, RUN_FOLDER, base, fitness, inspect, leaks, lost_writes, outputs};
use crate::builder::job::{Inputs, Made, Work};
use crate::builder::{Builder, cache};
use crate::fetch::Fetcher;
use crate::host::parallel::overlap;
use crate::host::{self, space, sparse};
use crate::image::artifact::Artifact;
use crate::image::disk::{self, Health};
use crate::image::qcow2;
use crate::image::record::BaseUsed;
use crate::packer::journal::LayerReached;
use crate::packer::recipe::Recipe;
use crate::packer::run::{Invocation, Packer};
use crate::plan::Plan;
use crate::plan::files::File;
use anyhow::{Context, Result, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// What even a guest with nothing to do writes, with room to spare.
const LEAST_GROWTH: u64 = 128 << 20;

/// What the disk in the run's folder descends from.
struct Lineage {
    base: BaseUsed,
    expires_at: Option<DateTime<Utc>>,
}

struct Run<'a> {
    builder: &'a Local,
    files: &'a [File],
    work: &'a Work<'a>,
    plan: &'a Plan,
    fetcher: Fetcher,
    store: Store,
    folder: PathBuf,
    disk: PathBuf,
}

/// Makes the base early, if the build is sure to need it. Until the inputs are gathered, the keys
/// of its layers are not known, and any layer of the target might be the one to start from.
pub fn prepare_base(work: &Work<'_>) -> Result<()> {
    let plan = &work.job.plan;
    let is_candidate = |Listed { layer, .. }: &Listed| {
        layer.stage.is_some() && layer.target == plan.target.name && !layer.is_expired()
    };
    let may_resume = work.options.use_layers && Store::open()?.list().iter().any(is_candidate);
    if may_resume || work.job.parent.is_some() {
        return Ok(());
    }
    deepest(work, &checkpoints(work, &plan.files)?).map(drop)
}

fn checkpoints(work: &Work<'_>, files: &[File]) -> Result<Vec<Checkpoint>> {
    let mut checkpoints =
        layers::checkpoints(&work.job.plan, files, Some(work.job.version.as_str()))?;
    if !work.options.use_layers || work.job.parent.is_some() {
        checkpoints.truncate(1);
    }
    Ok(checkpoints)
}

/// The last checkpoint that the cache holds, with its index. If there is none, the base is made.
fn deepest(work: &Work<'_>, checkpoints: &[Checkpoint]) -> Result<(usize, Held)> {
    let (plan, store) = (&work.job.plan, Store::open()?);
    let find = || {
        let mut from_last = checkpoints.iter().enumerate().rev();
        from_last.find_map(|(index, point)| Some((index, store.find_fresh(&point.key)?)))
    };
    if let Some(found) = find() {
        return Ok(found);
    }
    let base = checkpoints.first().context("a build has no base")?;
    let _claim = store.claim(&base.key)?;
    if store.find_fresh(&base.key).is_none() {
        if let Some(flaw) = store.flaw(&base.key) {
            work.journal.say(format!("the base is made again ({flaw})"));
        }
        let fetcher = Fetcher::new(&plan.network, work.options.offline)?;
        work.journal.task("make the base", || {
            base::make(plan, &work.options.root, &fetcher, &work.journal)
        })?;
    }
    find().context("the base was pruned as soon as it was made")
}

pub fn build(builder: &Local, work: &Work<'_>, inputs: &Inputs) -> Result<Made> {
    let (plan, folder) = (&work.job.plan, work.staging.folder(RUN_FOLDER)?);
    let local = Run {
        builder,
        files: &inputs.files,
        work,
        plan,
        fetcher: Fetcher::new(&plan.network, work.options.offline)?,
        store: Store::open()?,
        disk: folder.join(DISK),
        folder,
    };
    let checkpoints = checkpoints(work, &inputs.files)?;
    let last_run = checkpoints.last().map_or(0, |last| last.stages.end)..plan.stages.len();
    let packer = Packer::find()?;
    let (reached, mut lineage) = match &work.job.parent {
        Some(parent) => (0, local.copy_parent(parent, last_run.clone())?),
        None => local.resume(&checkpoints, &last_run)?,
    };
    if plan.network.keep_in.is_some() {
        // No other build has its key.
        local.store.remove(&checkpoints[0].key)?;
    }
    for end in reached + 1..checkpoints.len() {
        lineage = local.advance(&packer, &checkpoints[..=end], lineage)?;
    }
    let secrets = leaks::telling(&local.disk, &work.job.secrets, &work.journal)?;
    local.run(&packer, last_run, &lineage.base)?;

    let records = local.folder.join("records");
    let inspect = || {
        inspect::disk(&local.disk, plan, &records, &work.journal)?;
        leaks::refuse(&local.disk, &secrets)
    };
    work.journal.task("inspect the disk", inspect)?;
    let outputs = outputs::write(work, inputs, &local.disk)?;
    Ok(Made {
        candidate: None,
        base: lineage.base,
        records,
        tools: BTreeMap::from([("packer".to_owned(), packer.version.to_string())]),
        outputs,
    })
}

impl Run<'_> {
    fn copy_parent(&self, parent: &Artifact, stages: Range<usize>) -> Result<Lineage> {
        let copy = || {
            let bytes = parent.disk()?.metadata()?.blocks() * 512;
            self.require_room(bytes, stages.start)?;
            qcow2::copy_raw(parent.disk()?, &self.disk)
        };
        let copy = || self.work.journal.task("copy the parent image", copy);
        overlap(copy, || self.render(stages.clone()))
            // Half a copy must not be kept as the disk of a failed build.
            .inspect_err(|_| drop(fs_err::remove_file(&self.disk)))?;
        Ok(Lineage {
            base: parent.record.base.clone(),
            expires_at: None,
        })
    }

    /// Puts the deepest sound checkpoint in place, and gives its index.
    fn resume(&self, points: &[Checkpoint], last_run: &Range<usize>) -> Result<(usize, Lineage)> {
        for _ in 0..=points.len() {
            let (reached, held) = deepest(self.work, points)?;
            let missing = &points[reached + 1..];
            let first_stage = points[reached].stages.end;
            self.require_room(held.bytes(), first_stage)?;
            if !missing.is_empty() {
                let bytes = held.bytes() + self.growth(first_stage);
                space::require(self.store.folder(), bytes, host::CACHE_VARIABLE)?;
            }
            self.mark_used(&points[..=reached]);
            let runs = missing.iter().map(|point| &point.stages).chain([last_run]);
            let render = || runs.cloned().try_for_each(|stages| self.render(stages));
            let (Some(lineage), ()) = overlap(|| self.restore(held), render)? else {
                continue;
            };
            if reached == 0 && matches!(lineage.base, BaseUsed::CloudImage { .. }) {
                fitness::require(&self.disk, self.plan, &self.work.journal)
                    .inspect_err(|_| drop(fs_err::remove_file(&self.disk)))?;
            }
            return Ok((reached, lineage));
        }
        let cache = self.store.folder().display();
        anyhow::bail!("`{cache}` damages what is written to it; check its disk")
    }

    /// The least that the stages from `first` on add to a disk.
    fn growth(&self, first: usize) -> u64 {
        let stages = &self.plan.stages[first..];
        let is_to_come = |file: &&File| stages.iter().any(|stage| stage.name == file.stage);
        let files = self.files.iter().filter(is_to_come);
        let sizes = files.filter_map(|file| Some(file.content.as_ref()?.size));
        LEAST_GROWTH + sizes.sum::<u64>()
    }

    fn require_room(&self, disk_bytes: u64, first_stage: usize) -> Result<()> {
        let bytes = disk_bytes + self.growth(first_stage);
        Ok(space::require(&self.work.options.out, bytes, "--out")?)
    }

    /// The lowest last, since it is the dearest to make again.
    fn mark_used(&self, points: &[Checkpoint]) {
        let keys = points.iter().rev().map(|point| &point.key);
        keys.for_each(|key| self.store.mark_used(key));
    }

    /// `None` if the layer is damaged.
    fn restore(&self, held: Held) -> Result<Option<Lineage>> {
        let journal = &self.work.journal;
        let name = held.layer.stage.as_deref().unwrap_or("base");
        let task = format!("start from the cached {name} layer");
        if !journal.task(&task, || held.copy_to(&self.disk))? {
            journal.say(format!(
                "warning: the cached {name} layer is damaged, and will be made again"
            ));
            return Ok(None);
        }
        self.reach(&held.layer);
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

    /// Takes the disk to the last of `points`, unless another build has just done so.
    fn advance(&self, packer: &Packer, points: &[Checkpoint], below: Lineage) -> Result<Lineage> {
        let journal = &self.work.journal;
        let checkpoint = points.last().context("a build has no base")?;
        let _claim = self.store.claim(&checkpoint.key)?;
        if let Some(held) = self.store.find_fresh(&checkpoint.key)
            && let Some(lineage) = self.restore(held)?
        {
            return Ok(lineage);
        }
        let why = checkpoint.why_missing(self.plan, &self.store);
        journal.say(format!("building the {} layer ({why})", checkpoint.name()));
        let made_at = Utc::now();
        self.run(packer, checkpoint.stages.clone(), &below.base)?;
        let own_expiry = made_at + TimeDelta::hours(self.plan.settings.local.layer_hours.into());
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
            checksum: None,
        };
        self.reach(&layer);
        journal.task(&format!("keep the {} layer", checkpoint.name()), || {
            self.store
                .add(|disk| sparse::copy(&self.disk, disk).map(|sum| (layer, sum)))?;
            self.mark_used(points);
            cache::trim_layers(&self.store)
        })?;
        Ok(Lineage {
            expires_at,
            ..below
        })
    }

    fn recipe(&self, stages: Range<usize>) -> Recipe<'_> {
        Recipe {
            plan: self.plan,
            files: self.files,
            version: &self.work.job.version,
            measures_size: !self.work.options.quick,
            stages,
        }
    }

    /// Where a run's files wait for their turn.
    fn rendered(&self, stages: &Range<usize>) -> Result<PathBuf> {
        let name = format!("rendered/{}", stages.start);
        self.work.staging.folder(&name)
    }

    fn render(&self, stages: Range<usize>) -> Result<()> {
        let folder = self.rendered(&stages)?;
        self.builder.render(&self.recipe(stages), None, &folder)
    }

    fn run(&self, packer: &Packer, stages: Range<usize>, base: &BaseUsed) -> Result<()> {
        let (job, journal) = (self.work.job, &self.work.journal);
        let names: Vec<&str> = self.plan.stages[stages.clone()]
            .iter()
            .map(|stage| stage.name.as_str())
            .collect();
        for file in fs_err::read_dir(self.rendered(&stages)?)? {
            let file = file?;
            fs_err::rename(file.path(), self.folder.join(file.file_name()))?;
        }
        let recipe = self.recipe(stages);
        journal.task(&format!("run {}", names.join(", ")), || {
            let invocation = Invocation {
                packer,
                recipe: &recipe,
                folder: &self.folder,
                secrets: &job.secrets,
                journal,
            };
            // A write that fails late is reported only to those who had the file open.
            let disk = fs_err::File::open(&self.disk)?;
            (self.builder.run)(&invocation, base, &self.fetcher)?;
            let is_whole = disk.sync_data().is_ok() && disk::health(&self.disk)? == Health::Clean;
            ensure!(is_whole, lost_writes(&self.folder));
            Ok(())
        })
    }

    fn reach(&self, layer: &Layer) {
        let (key, stage) = (layer.key.clone(), layer.stage.clone());
        *self.work.journal.last_layer() = Some(LayerReached { key, stage });
    }
}
