//! Writes a finished disk in the forms that the plan asks for.

use super::root;
use crate::builder::job::{Inputs, Work};
use crate::host::parallel::overlap;
use crate::host::space;
use crate::image::record::Output;
use crate::image::{artifact, qcow2, vhd};
use crate::workspace::settings::DiskFormat;
use anyhow::Result;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub fn write(work: &Work<'_>, inputs: &Inputs, raw: &Path) -> Result<BTreeMap<String, Output>> {
    let (plan, mut outputs) = (&work.job.plan, BTreeMap::new());
    // The VHD comes last, since it is made in place.
    for &format in plan.settings.outputs.iter().rev() {
        let name = artifact::disk_name(&plan.target.name, format);
        let path = work.result.join(&name);
        let output = match format {
            DiskFormat::Vhd => work
                .journal
                .task("write the VHD", || as_vhd(work, raw, &path)),
            DiskFormat::Qcow2 => work
                .journal
                .task("write the qcow2", || as_qcow2(work, raw, &path)),
            DiskFormat::Oci => {
                let write = || root::write(work, &inputs.files, raw, &path);
                return work.journal.task("write the layout", write);
            }
        };
        outputs.insert(name, output?);
    }
    Ok(outputs)
}

fn as_vhd(work: &Work<'_>, raw: &Path, path: &Path) -> Result<Output> {
    let identity = format!("{} {}", work.staging.path().display(), work.started_at);
    let time = work.job.plan.source_date_epoch.unwrap_or_default();
    vhd::append_footer(raw, Sha256::digest(identity)[..16].try_into()?, time)?;
    fs_err::rename(raw, path)?;
    settle(work, path)
}

fn as_qcow2(work: &Work<'_>, raw: &Path, path: &Path) -> Result<Output> {
    space::require(raw, raw.metadata()?.blocks() * 512, "--out")?;
    qcow2::write(raw, path)?;
    settle(work, path)
}

fn settle(work: &Work<'_>, path: &Path) -> Result<Output> {
    let file = fs_err::File::open(path)?;
    if work.options.quick {
        let (sha256, size) = (String::new(), file.metadata()?.len());
        return Ok(Output { sha256, size });
    }
    Ok(overlap(|| Ok(file.sync_all()?), || Output::of(path))?.1)
}
