//! A container's root, from the disk that it is built on to an OCI layout, and back.

use crate::builder::job::Work;
use crate::host::process::{self, Program};
use crate::host::{self, space};
use crate::image::disk::Table;
use crate::image::oci::Layout;
use crate::image::record::Output;
use crate::image::root::LABEL;
use crate::plan::files::File;
use anyhow::{Context, Result};
use chrono::{DateTime, SecondsFormat};
use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use walkdir::WalkDir;

const ARCHIVE: &str = "root.tar";

fn script(purpose: &str, folder: &Path, args: &[&str]) -> Result<()> {
    let launch = ["--mount", "bash", "-c", include_str!("root.sh"), "root.sh"];
    let script = Program::new(purpose, "unshare", [&launch, args].concat());
    script
        .within(folder)
        .env("PATH", process::search_path())
        .run()
}

/// Gives the files that it has written, by their paths in the result.
pub fn write(
    work: &Work<'_>,
    files: &[File],
    raw: &Path,
    to: &Path,
) -> Result<BTreeMap<String, Output>> {
    let (plan, version) = (&work.job.plan, work.job.version.as_str());
    let folder = raw.parent().context("the disk has no folder")?;
    space::require(raw, raw.metadata()?.blocks() * 512 * 3 / 2, "--out")?;
    let table = Table::read(raw)?;
    let root = table.root()?;
    let extent = format!("offset={},sizelimit={}", root.offset(), root.length());
    script(
        "pack the root",
        folder,
        &["pack", super::DISK, &extent, ARCHIVE],
    )?;
    let archive = std::path::absolute(folder.join(ARCHIVE))?;

    let label = plan.root_label(files, version, fs_err::metadata(&archive)?.len())?;
    let fixed = plan
        .source_date_epoch
        .and_then(|seconds| DateTime::from_timestamp(seconds.into(), 0));
    let created = fixed
        .unwrap_or(work.started_at)
        .to_rfc3339_opts(SecondsFormat::Secs, true);
    let mut settings = vec![
        "--no-history".to_owned(),
        format!("--created={created}"),
        format!("--architecture={}", plan.target.arch.as_str()),
        "--config.cmd=/sbin/init".to_owned(),
        format!("--config.label={LABEL}={}", serde_json::to_string(&label)?),
    ];
    let commit = work.options.revision.commit.as_deref();
    for (key, value) in [
        ("title", Some(&*plan.target.name)),
        ("version", Some(version)),
        ("revision", commit),
    ] {
        let label = |value| format!("--config.label=org.opencontainers.image.{key}={value}");
        settings.extend(value.map(label));
    }
    let (layout, purpose) = (Layout(to.to_owned()), "write the layout");
    Program::new(
        purpose,
        "umoci",
        [Path::new("init"), Path::new("--layout"), to],
    )
    .run()?;
    layout.umoci(purpose, &["new"], &[])?;
    layout.umoci(
        purpose,
        &["raw", "add-layer"],
        &["--no-history", &archive.to_string_lossy()],
    )?;
    layout.umoci(
        purpose,
        &["config"],
        &Vec::from_iter(settings.iter().map(String::as_str)),
    )?;
    layout.umoci(purpose, &["tag"], &[version])?;
    Program::new(
        purpose,
        "umoci",
        [Path::new("gc"), Path::new("--layout"), to],
    )
    .run()?;

    let mut outputs = BTreeMap::new();
    for entry in WalkDir::new(to) {
        let path = entry?.into_path();
        if path.is_file() {
            // umoci leaves them to their owner alone.
            fs_err::set_permissions(
                &path,
                PermissionsExt::from_mode(to.metadata()?.mode() & 0o666),
            )?;
            let name = path.strip_prefix(work.result)?.to_string_lossy();
            outputs.insert(name.into_owned(), Output::of(&path)?);
        }
    }
    Ok(outputs)
}

/// Makes the raw disk `to`, in a scratch folder. Only a container can boot it.
pub fn to_disk(layout: &Path, to: &Path) -> Result<()> {
    const USUAL_BYTES: u64 = 2 << 30;
    space::require(to, USUAL_BYTES, host::CACHE_VARIABLE)?;
    let folder = to.parent().context("the disk has no folder")?;
    Layout(layout.to_owned()).unpack(&folder.join("tree"))?;
    script(
        "put the root on a disk",
        folder,
        &["lay-out", "tree", &to.to_string_lossy()],
    )
}
