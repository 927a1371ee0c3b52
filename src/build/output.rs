//! The output folder: whether one may be written, and putting it in place whole.

use super::{Job, Options, Work, components};
use crate::host::process::Program;
use crate::host::{cancel, digest, files};
use crate::image::record::{self, BaseUsed, Candidate, MappedFile, Output, Record};
use crate::packer::recipe::{RECORDS, downloaded_name};
use crate::packer::windows;
use crate::plan::Plan;
use crate::plan::files::File;
use crate::plan::steps::Action;
use crate::report::Problem;
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What a builder hands back.
pub struct Made {
    pub base: BaseUsed,
    pub candidate: Option<Candidate>,
    /// The folder of what came from the guest.
    pub records: PathBuf,
    pub tools: BTreeMap<String, String>,
    /// What it has put in the result folder itself.
    pub outputs: BTreeMap<String, Output>,
}

/// The record of this very image, if it is there already. Anything else needs `--overwrite`.
pub fn existing(job: &Job, options: &Options) -> Result<Option<Record>> {
    let is_empty = job
        .folder
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_none());
    let is_forced = options.overwrite && !options.use_layers;
    if !job.folder.exists() || is_empty || is_forced {
        return Ok(None);
    }
    let why = match Record::read(&job.folder.join(record::FILE_NAME)) {
        Err(_) => "something that is not a finished build".to_owned(),
        Ok(record) if record.builder != job.plan.builder => {
            format!("a build with `{}`", record.builder)
        }
        Ok(record) if record.fingerprint != job.plan.fingerprint()? => {
            "a build from other inputs".to_owned()
        }
        Ok(record) if record.image_version != job.version.as_str() => "another version".to_owned(),
        Ok(record) if has_other_generated_file(&record, &job.plan, &options.root) => {
            "a build with another generated file".to_owned()
        }
        Ok(record) if !is_intact(&record, &job.folder) => {
            "a build whose files have changed".to_owned()
        }
        Ok(record) if !options.use_layers && record.trace.steps.iter().any(|step| step.cached) => {
            "a build from cached layers".to_owned()
        }
        Ok(record) => return Ok(Some(record)),
    };
    if options.overwrite {
        return Ok(None);
    }
    Err(
        Problem::new(format!("`{}` holds {why}", job.folder.display()))
            .help("give another `--image-version`, or replace it with `--overwrite`")
            .into(),
    )
}

/// Nothing in the fingerprint stands for a generated file that declares no inputs.
fn has_other_generated_file(record: &Record, plan: &Plan, root: &Path) -> bool {
    let is_opaque = |file: &&File| {
        file.generate
            .as_ref()
            .is_some_and(|generator| generator.inputs.is_empty())
    };
    plan.files.iter().filter(is_opaque).any(|file| {
        let is_recorded = |sha256| {
            record
                .files
                .iter()
                .any(|used| used.to == file.to && used.sha256 == sha256)
        };
        digest::of_file(&root.join(&file.from)).is_ok_and(|sha256| !is_recorded(sha256))
    })
}

/// An output that is no newer than the record is taken on trust, since hashing a disk is slow.
fn is_intact(record: &Record, folder: &Path) -> bool {
    let modified = |name: &str| {
        folder
            .join(name)
            .metadata()
            .and_then(|file| file.modified())
            .ok()
    };
    record.outputs.iter().all(|(name, output)| {
        let path = folder.join(name);
        path.metadata().is_ok_and(|file| file.len() == output.size)
            && (modified(name) <= modified(record::FILE_NAME)
                || digest::of_file(&path).is_ok_and(|sha256| sha256 == output.sha256))
    })
}

pub fn publish(work: &Work<'_>, plan: &Plan, mut made: Made) -> Result<Record> {
    let job = work.job;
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
        let output = Output {
            sha256: digest::of_file(&path)?,
            size: path.metadata()?.len(),
        };
        // WinRM reports no error for a download that fails, and leaves an empty file.
        anyhow::ensure!(
            output.size > 0 || !RECORDS.contains(&to),
            "the guest's `{to}` arrived empty"
        );
        made.outputs.insert(to.to_owned(), output);
    }
    if let Some(path) = windows::write_scripts(plan, work.result)? {
        let (sha256, size) = (digest::of_file(&path)?, path.metadata()?.len());
        let name = windows::SCRIPTS_ZIP.to_owned();
        made.outputs.insert(name, Output { sha256, size });
    }
    let inventory = components::write_sbom(work, plan, &mut made)?;
    made.tools
        .insert("vhd".to_owned(), env!("CARGO_PKG_VERSION").to_owned());
    let mut record = Record {
        format: record::FORMAT,
        target: plan.target.name.clone(),
        image_version: job.version.to_string(),
        fingerprint: job.plan.fingerprint()?,
        builder: plan.builder,
        image: plan.target.clone(),
        sku: plan.settings.sku.clone().unwrap_or_default(),
        definition: plan.settings.definition.clone().unwrap_or_default(),
        commit: commit(&work.options.root),
        started_at: work.started_at,
        seconds: (chrono::Utc::now() - work.started_at).num_milliseconds() as f64 / 1000.0,
        base: made.base,
        candidate: made.candidate,
        pis: plan.pis.clone(),
        tools: made.tools,
        files: mapped_files(plan),
        components: components::used(plan),
        apt_snapshot: plan.network.apt_snapshot.clone(),
        disk_used_bytes: inventory.disk_used_bytes,
        trace: work.journal.trace().clone(),
        tasks: work.journal.tasks().clone(),
        outputs: made.outputs,
    };
    super::pis::inherit(&mut record, job)?;
    files::write_atomically(
        &work.result.join(record::FILE_NAME),
        serde_json::to_string_pretty(&record)? + "\n",
    )?;

    // Another process may have built into the same folder meanwhile.
    let turn = fs_err::File::open(&work.options.out)?;
    turn.file().lock()?;
    if let Some(same) = existing(job, work.options)? {
        return Ok(same);
    }
    cancel::check()?;
    files::replace_folder(work.result, &job.folder)?;
    Ok(record)
}

fn mapped_files(plan: &Plan) -> Vec<MappedFile> {
    let mapped = plan.files.iter().map(|file| MappedFile {
        from: file.from.clone(),
        to: file.to.clone(),
        mode: file.mode,
        sha256: file.sha256.clone().unwrap_or_default(),
        transient: file.transient,
    });
    mapped.collect()
}

pub fn commit(root: &Path) -> Option<String> {
    let git = Program::new("find the commit", "git", ["rev-parse", "HEAD"]).within(root);
    Some(git.read().ok()?.trim().to_owned())
}
