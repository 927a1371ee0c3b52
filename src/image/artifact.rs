//! A finished image with its records: how it is named, found and verified.

use super::oci::Layout;
use super::record::{FILE_NAME, Output, Record};
use super::{provenance, qcow2, vhd};
use crate::report::Problem;
use crate::workspace::settings::{DiskFormat, Platform};
use anyhow::Result;
use chrono::DateTime;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A disk or a root's layout in its output folder or, if the record has a `candidate`, a gallery version.
#[derive(Clone)]
pub struct Artifact {
    pub folder: PathBuf,
    pub record: Record,
    disk: PathBuf,
}

pub fn folder(out: &Path, target: &str, version: &str) -> PathBuf {
    out.join(target).join(version)
}

pub fn disk_name(target: &str, format: DiskFormat) -> String {
    format!("{target}.{format}")
}

pub fn is_disk_name(target: &str, name: &str) -> bool {
    let mut formats = [DiskFormat::Vhd, DiskFormat::Qcow2].into_iter();
    let layout = format!("{}/", disk_name(target, DiskFormat::Oci));
    formats.any(|format| disk_name(target, format) == name) || name.starts_with(&layout)
}

impl Artifact {
    pub fn new(folder: &Path, record: Record) -> Self {
        let has = |format| {
            record
                .outputs
                .contains_key(&disk_name(&record.target, format))
        };
        let format = match has(DiskFormat::Qcow2) && !has(DiskFormat::Vhd) {
            _ if record.platform == Platform::Container => DiskFormat::Oci,
            true => DiskFormat::Qcow2,
            false => DiskFormat::Vhd,
        };
        Self {
            disk: folder.join(disk_name(&record.target, format)),
            folder: folder.to_owned(),
            record,
        }
    }

    /// `given` is a build's folder, one of its files, or a folder that holds just one build.
    /// A VHD or qcow2 of another name is taken for the build's disk.
    pub fn find(given: &Path) -> Result<Self> {
        let real = fs_err::canonicalize(given).map_err(|error| not_found(given, &error))?;
        let has_record = |folder: &PathBuf| folder.join(FILE_NAME).is_file();
        let folder = if real.is_dir() && !Layout::is_one(&real) {
            only_build_in(&real)?
        } else {
            // A link may lie beside the records, or lead to them.
            let folders = [&real, &std::path::absolute(given)?].map(|it| it.with_file_name(""));
            let found = folders.iter().find(|folder| has_record(folder));
            found.unwrap_or(&folders[0]).components().collect()
        };
        let mut artifact = Self::new(&folder, Record::read(&folder.join(FILE_NAME))?);
        let is_named_vhd = real
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("vhd"));
        let own_qcow2 = disk_name(&artifact.record.target, DiskFormat::Qcow2);
        let is_qcow2 = qcow2::is_one(&real) && artifact.record.outputs.contains_key(&own_qcow2);
        if real.is_file() && (is_named_vhd || is_qcow2 || vhd::disk_size(&real).is_ok()) {
            artifact.disk = real;
        } else if real.is_file() && !artifact.made(&real) {
            let message = format!("`{}` is no VHD, and no file of its build", given.display());
            return Err(Problem::new(message).help("name the build's folder").into());
        }
        Ok(artifact)
    }

    fn made(&self, file: &Path) -> bool {
        let recorded = self.record.outputs.keys().map(String::as_str);
        let later = ["build.log", "vhd-publishing-info.json"];
        let mut names = (recorded.chain([FILE_NAME, provenance::FILE_NAME])).chain(later);
        names.any(|name| fs_err::canonicalize(self.folder.join(name)).is_ok_and(|it| it == file))
    }

    /// The disk, if there is one. It is a VHD that Azure would take, a qcow2, or a root's layout.
    pub fn disk(&self) -> Result<&Path> {
        if self.record.candidate.is_some() {
            let message = format!("`{}` is on Azure, and has no disk here", self.record.target);
            return Err(Problem::new(message).into());
        }
        match self.format() {
            DiskFormat::Vhd => vhd::disk_size(&self.disk)?,
            DiskFormat::Qcow2 | DiskFormat::Oci => fs_err::metadata(&self.disk)
                .map_err(|it| Problem::new(it.to_string()))?
                .len(),
        };
        Ok(&self.disk)
    }

    pub fn format(&self) -> DiskFormat {
        match qcow2::is_one(&self.disk) {
            _ if self.record.platform == Platform::Container => DiskFormat::Oci,
            true => DiskFormat::Qcow2,
            false => DiskFormat::Vhd,
        }
    }

    /// As it was built.
    pub fn disk_sha256(&self) -> Option<&str> {
        let output = self
            .record
            .outputs
            .get(&disk_name(&self.record.target, self.format()))?;
        Some(&*output.sha256).filter(|_| !self.record.quick)
    }

    /// `purpose` completes "cannot be ...".
    pub fn refuse_quick(&self, purpose: &str) -> Result<(), Problem> {
        if !self.record.quick {
            return Ok(());
        }
        let message = format!(
            "`{}` is a quick build, and cannot be {purpose}",
            self.folder.display()
        );
        Err(Problem::new(message).help("build it again without `--quick`"))
    }

    /// Reads the whole disk, and gives its SHA-256 if that is the recorded one. For a root, it reads
    /// each file of the layout, and gives that of the manifest.
    pub fn verify_disk(&self) -> Result<String> {
        if self.format() != DiskFormat::Oci {
            return verify(&self.disk, self.disk_sha256());
        }
        for (name, output) in &self.record.outputs {
            if is_disk_name(&self.record.target, name) {
                verify(&self.folder.join(name), Some(&output.sha256))?;
            }
        }
        let digest = Layout(self.disk.clone()).resolve(None)?;
        Ok(digest.trim_start_matches("sha256:").to_owned())
    }

    /// Hashing a disk is slow, so one that the kernel has seen no change to since the build ended
    /// is taken on trust. Unlike the time of modification, that of change cannot be set.
    pub fn is_intact(&self) -> bool {
        let ended_at = self.record.ended_at();
        // Records of earlier releases have neither.
        let has_provenance = self.record.step_digests.is_some() && !self.record.quick;
        if has_provenance && !self.folder.join(provenance::FILE_NAME).is_file() {
            return false;
        }
        self.record.outputs.iter().all(|(name, output)| {
            let path = self.folder.join(name);
            let Some(file) = path.metadata().ok().filter(|it| it.len() == output.size) else {
                return false;
            };
            let changed_at = DateTime::from_timestamp(file.ctime(), file.ctime_nsec() as u32);
            (is_disk_name(&self.record.target, name)
                && changed_at.is_some()
                && changed_at < ended_at)
                || Output::of(&path).is_ok_and(|found| found.sha256 == output.sha256)
        })
    }
}

fn verify(path: &Path, recorded: Option<&str>) -> Result<String> {
    let sha256 = Output::of(path)?.sha256;
    anyhow::ensure!(
        recorded == Some(&sha256),
        "`{}` has changed since it was built: its SHA-256 is not the one in {FILE_NAME}",
        path.display()
    );
    Ok(sha256)
}

fn not_found(given: &Path, error: &std::io::Error) -> Problem {
    if error.kind() != std::io::ErrorKind::NotFound {
        return Problem::new(error.to_string());
    }
    let problem = Problem::new(format!("there is no build at `{}`", given.display()));
    // Other commands take a target's name.
    let in_out = Path::new("out").join(given);
    problem.help(match in_out.exists() {
        true => format!("did you mean `{}`?", in_out.display()),
        false => "`vhd build` makes one, in the folder `out/<target>/<version>`".to_owned(),
    })
}

fn only_build_in(folder: &Path) -> Result<PathBuf> {
    if folder.join(FILE_NAME).is_file() {
        return Ok(folder.to_owned());
    }
    let entries = fs_err::read_dir(folder)?
        .flatten()
        .map(|entry| entry.path());
    let mut builds: Vec<PathBuf> = entries.filter(|it| it.join(FILE_NAME).is_file()).collect();
    if builds.len() == 1 {
        return Ok(builds.remove(0));
    }
    let message = format!("`{}` holds {} builds", folder.display(), builds.len());
    Err(Problem::new(message)
        .help("name one, as `out/<target>/<version>`")
        .into())
}
