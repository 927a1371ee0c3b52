//! The output folder: whether one may be written, and putting it in place whole.

use crate::builder::job::{Digests, Inputs, Job, Made, Options, Work};
use crate::components::{Component, shown};
use crate::host::{cancel, digest, files};
use crate::image::artifact::{self, Artifact};
use crate::image::inventory::Inventory;
use crate::image::provenance;
use crate::image::record::{self, ComponentUsed, MappedFile, Output, Record, Uncommitted};
use crate::image::sbom::{self, Sbom};
use crate::packer::recipe::{INVENTORY, RECORDS, downloaded_name};
use crate::packer::windows;
use crate::plan::files::File;
use crate::plan::steps::Action;
use crate::plan::{Plan, epoch, facts};
use crate::report::Problem;
use anyhow::Result;
use serde_json::json;
use walkdir::WalkDir;

/// What a job finds in its output folder.
pub enum Existing {
    /// This very image.
    Same(Box<Artifact>),
    /// One to replace, which differs only in what no plan can know.
    Outdated,
    /// Nothing, or something else to replace.
    Other,
}

/// To replace anything needs `--overwrite`. `unplanned` is asked last, since it runs programs
/// and downloads.
pub fn existing(
    job: &Job,
    options: &Options,
    unplanned: impl FnOnce() -> Result<Digests>,
) -> Result<Existing> {
    let is_empty = job
        .folder
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_none());
    let is_forced = options.overwrite && !options.use_layers;
    if !job.folder.exists() || is_empty || is_forced {
        return Ok(Existing::Other);
    }
    let record = Record::read(&job.folder.join(record::FILE_NAME));
    let (found, why) = match record.map(|record| Artifact::new(&job.folder, record)) {
        Err(_) => (
            Existing::Other,
            "something that is not a finished build".to_owned(),
        ),
        Ok(artifact) => match difference(&artifact, job, options)? {
            // Nothing can have been released from it.
            Some(_) if is_disposable(&artifact) => return Ok(Existing::Other),
            Some(why) => (Existing::Other, why),
            None => match first_changed(&artifact.record, unplanned()?) {
                Some(_) if is_disposable(&artifact) => return Ok(Existing::Outdated),
                Some(input) => (Existing::Outdated, format!("a build with another {input}")),
                None => return Ok(Existing::Same(Box::new(artifact))),
            },
        },
    };
    if options.overwrite {
        return Ok(found);
    }
    Err(
        Problem::new(format!("`{}` holds {why}", job.folder.display()))
            .help("give another `--image-version`, or replace it with `--overwrite`")
            .into(),
    )
}

/// A quick build, unless a bake that is not quick lies in its folder.
fn is_disposable(found: &Artifact) -> bool {
    let bakes = found
        .folder
        .join("pis")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten();
    let mut records = bakes.map(|bake| Record::read(&bake.path().join(record::FILE_NAME)));
    found.record.quick && records.all(|record| record.is_ok_and(|it| it.quick))
}

fn difference(found: &Artifact, job: &Job, options: &Options) -> Result<Option<String>> {
    let (record, plan) = (&found.record, &job.plan);
    let is_clean = |it: &Option<Uncommitted>| it.as_ref().is_some_and(|it| it.count == 0);
    // A bake cannot mend the record of its parent.
    let is_committed = is_clean(&options.revision.uncommitted)
        && (job.parent.iter()).all(|parent| is_clean(&parent.record.uncommitted));
    let why = if record.builder != plan.builder.name {
        &format!("a build with `{}`", record.builder)
    } else if record.fingerprint != plan.fingerprint()? {
        "a build from other inputs"
    } else if record.image_version != job.version.as_str() {
        "another version"
    } else if record.quick && !options.quick {
        "a quick build"
    } else if !found.is_intact() {
        "a build whose files have changed"
    } else if !options.use_layers && record.trace.steps.iter().any(|step| step.cached) {
        "a build from cached layers"
    } else if options.overwrite && is_committed && !is_clean(&record.uncommitted) {
        "a build from before the commit"
    } else {
        return Ok(None);
    };
    Ok(Some(why.to_owned()))
}

fn first_changed(record: &Record, now: Digests) -> Option<String> {
    let mut now = now.into_iter();
    let changed = now.find(|(name, digest)| record.unplanned_inputs.get(name) != Some(digest));
    changed.map(|(name, _)| name)
}

/// Of the files that come from the guest, but for its disk, which the builder has searched.
fn refuse_leaks(work: &Work<'_>, made: &Made) -> Result<()> {
    /// A shorter secret may be a word that any list of packages holds.
    const SHORTEST_IN_RECORDS: usize = 12;
    let (all, target) = (&work.job.secrets, &work.job.plan.target.name);
    let mut long = all.clone();
    long.0.retain(|_, value| value.len() >= SHORTEST_IN_RECORDS);
    let names = made.outputs.keys().map(String::as_str).chain(["build.log"]);
    for file in names.filter(|name| !artifact::is_disk_name(target, name)) {
        let is_download = work.job.plan.steps.iter().any(|step| match &step.action {
            Action::Download(download) => download.to.0 == file,
            _ => false,
        });
        let secrets = if is_download { all } else { &long };
        secrets.search(&work.result.join(file), |name, _| {
            anyhow::bail!("the secret {name} is in the output `{file}`")
        })?;
    }
    Ok(())
}

/// Moves what the guest gave into the result folder, and adds what is derived from it.
fn collect(work: &Work<'_>, inputs: &Inputs, made: &mut Made) -> Result<Inventory> {
    let plan = &work.job.plan;
    let downloads = plan.steps.iter().filter_map(|step| match &step.action {
        Action::Download(download) => Some((downloaded_name(step), download.to.0.as_str())),
        _ => None,
    });
    for (from, to) in RECORDS
        .iter()
        .map(|name| (name.to_string(), *name))
        .chain(downloads)
    {
        let path = work.result.join(to);
        fs_err::create_dir_all(path.parent().unwrap_or(work.result))?;
        fs_err::rename(made.records.join(from), &path)?;
        let output = Output::of(&path)?;
        // WinRM reports no error for a download that fails, and leaves an empty file.
        anyhow::ensure!(
            output.size > 0 || !RECORDS.contains(&to),
            "the guest's `{to}` arrived empty"
        );
        made.outputs.insert(to.to_owned(), output);
    }
    let bytes = fs_err::read(made.records.join(INVENTORY))?;
    let inventory = Inventory::parse(&files::decode_text(&bytes, INVENTORY)?.text)?;
    let sbom = Sbom::new(&inventory, &plan.target.name, work.job.version.as_str())?;
    let text = serde_json::to_string_pretty(&sbom)? + "\n";
    files::write_atomically(&work.result.join(sbom::FILE_NAME), text)?;
    let scripts = windows::write_scripts(plan, &inputs.files, work.result)?;
    for name in scripts.into_iter().chain([sbom::FILE_NAME]) {
        let output = Output::of(&work.result.join(name))?;
        made.outputs.insert(name.to_owned(), output);
    }
    Ok(inventory)
}

pub fn finish(work: &Work<'_>, inputs: &Inputs, mut made: Made) -> Result<Artifact> {
    let (job, plan) = (work.job, &work.job.plan);
    let inventory = collect(work, inputs, &mut made)?;
    refuse_leaks(work, &made)?;
    made.tools
        .insert("vhd".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
    let mut record = Record {
        format: record::FORMAT,
        target: plan.target.name.clone(),
        image_version: job.version.to_string(),
        fingerprint: plan.fingerprint()?,
        builder: plan.builder.to_string(),
        image: plan.target.clone(),
        sku: plan.settings.sku.clone(),
        definition: plan.settings.definition.clone(),
        quick: work.options.quick,
        kubernetes_version: plan.settings.kubernetes_version.clone().map(Into::into),
        platform: plan.settings.platform,
        commit: work.options.revision.commit.clone(),
        repository: work.options.revision.repository.clone(),
        uncommitted: work.options.revision.uncommitted.clone(),
        started_at: work.started_at,
        seconds: (chrono::Utc::now() - work.started_at).num_milliseconds() as f64 / 1000.0,
        base: made.base,
        candidate: made.candidate,
        pis: plan.pis.clone(),
        like: None,
        tools: made.tools,
        files: inputs.files.iter().map(mapped).collect(),
        components: inputs.components.iter().map(used).collect(),
        declared: plan.declared.iter().map(|it| it.what.clone()).collect(),
        unplanned_inputs: inputs.unplanned.clone(),
        apt_snapshot: plan.network.apt_snapshot.clone(),
        source_date_epoch: plan.source_date_epoch,
        disk_used_bytes: inventory.disk_used_bytes,
        size: work.journal.size().clone(),
        step_digests: Some(step_digests(plan)?),
        trace: work.journal.trace().clone(),
        tasks: work.journal.tasks().clone(),
        outputs: made.outputs,
    };
    // A pre-provisioned image still holds what its parent was given.
    if let Some(Artifact { record: parent, .. }) = job.parent.clone() {
        (record.kubernetes_version, record.like) = (parent.kubernetes_version, parent.like);
        (record.platform, record.declared) = (parent.platform, parent.declared);
        (record.base, record.files) = (parent.base, parent.files);
        (record.components, record.apt_snapshot) = (parent.components, parent.apt_snapshot);
        record.uncommitted = Uncommitted::of_both(record.uncommitted, parent.uncommitted);
        if let Some(own) = &mut record.step_digests {
            let inherited = parent.step_digests.into_iter().flatten();
            own.extend(inherited.map(|(name, it)| (format!("{name} of the parent"), it)));
        }
    }
    super::likeness::judge(job, work.options, work.result, &mut record)?;
    let text = serde_json::to_string_pretty(&record)? + "\n";
    files::write_atomically(&work.result.join(record::FILE_NAME), &text)?;
    if !record.quick {
        let statement = provenance::statement(&record, &digest::of_bytes(&text));
        let text = serde_json::to_string_pretty(&statement)? + "\n";
        files::write_atomically(&work.result.join(provenance::FILE_NAME), text)?;
    }

    work.journal.require_whole()?;
    for entry in WalkDir::new(work.result) {
        fs_err::File::open(entry?.path())?.sync_all()?;
    }

    // Another process may have built into the same folder meanwhile.
    let _turn = files::lock_existing(&work.options.out)?;
    if let Existing::Same(same) = existing(job, work.options, || Ok(inputs.unplanned.clone()))? {
        return Ok(*same);
    }
    cancel::check()?;
    files::replace_folder(work.result, &job.folder)?;
    Ok(Artifact::new(&job.folder, record))
}

fn mapped(file: &File) -> MappedFile {
    MappedFile {
        from: file.from.clone(),
        to: file.to.clone(),
        mode: file.mode,
        sha256: file.sha256.clone().unwrap_or_default(),
        transient: file.transient,
    }
}

fn used(component: &Component) -> ComponentUsed {
    ComponentUsed {
        name: component.name.clone(),
        version: component.version.clone(),
        placement: component.placement,
        source: match &component.local {
            Some(file) => Some(file.path.clone()),
            None => component.url.as_deref().map(shown),
        },
        sha256: component.sha256.clone(),
        local: component
            .local
            .as_ref()
            .is_some_and(|file| !file.is_in_workspace),
    }
}

/// Without what `vhd` tells every step of the target, the builder and the time.
fn step_digests(plan: &Plan) -> Result<Digests> {
    let (target, settings) = (&plan.target, &plan.settings);
    let facts = facts::of(target, &settings.sku, plan.builder.name, settings.platform);
    let written = settings.env.iter().filter(|it| it.0.0 == epoch::VARIABLE);
    let times = written.map(|(_, value)| value.0.clone());
    let times = times.chain(plan.source_date_epoch.map(|seconds| seconds.to_string()));
    let times = times.map(|time| (epoch::VARIABLE.to_owned(), time));
    let facts = Vec::from_iter(facts.into_iter().chain(times));
    let digests = plan.steps.iter().map(|step| {
        let mut env = step.env.clone();
        env.retain(|name, value| !facts.contains(&(name.clone(), value.clone())));
        let action = match &step.action {
            Action::Script { content, .. } => json!(content.sha256),
            Action::Reboot { reboot } => json!(reboot),
            Action::Download(download) => json!([download.from, download.to.0]),
        };
        let digest = digest::of_value(&(action, env, &step.env_from, &step.secrets))?;
        Ok((step.name.clone(), digest))
    });
    digests.collect()
}
