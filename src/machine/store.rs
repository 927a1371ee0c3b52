//! What `vhd machine` keeps on its host, and the unit that acts on it.

use super::systemctl;
use crate::host::{files, process::Program};
use crate::image::root::decode;
use crate::report::Problem;
use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub const FOLDER: &str = "/var/lib/vhd-machine";
pub const LOG: &str = "/var/log/vhd-machine.log";
const LOCK: &str = "/run/vhd-machine.lock";
const UNIT: &str = "vhd-machine.service";
const UNIT_FILE: &str = "/etc/systemd/system/vhd-machine.service";
const ACTIVE: &str = "active";
const SETTLE: &str = "settle.sh";

pub fn path(name: &str) -> PathBuf {
    Path::new(FOLDER).join(name)
}

pub fn read<T: DeserializeOwned>(name: &str) -> Result<Option<T>> {
    let path = path(name);
    if !path.exists() {
        return Ok(None);
    }
    let text = fs_err::read_to_string(&path)?;
    Ok(Some(decode(&text, &format!("`{}`", path.display()))?))
}

pub fn write_json(name: &str, value: &impl Serialize) -> Result<()> {
    write(&path(name), &(serde_json::to_string_pretty(value)? + "\n"))
}

/// It is on the disk before anything that follows it.
pub fn write(path: &Path, text: &str) -> Result<()> {
    files::write_atomically(path, text)?;
    path.ancestors().skip(1).take(2).try_for_each(flush)
}

fn flush(folder: &Path) -> Result<()> {
    Ok(fs_err::File::open(folder)?.sync_all()?)
}

/// For root alone.
pub fn touch(path: &str) -> Result<&Path> {
    let mut options = std::fs::File::options();
    let opened = options.create(true).append(true).mode(0o600).open(path);
    opened.map_err(|error| Problem::new(format!("cannot write `{path}`: {error}")))?;
    Ok(Path::new(path))
}

pub fn active() -> Option<String> {
    let target = fs_err::read_link(path(ACTIVE)).ok()?;
    Some(target.to_string_lossy().into_owned())
}

/// The right to change the host. One command has it at a time.
pub struct Turn {
    _lock: fs_err::File,
}

impl Turn {
    pub fn take() -> Result<Self> {
        let _lock = files::lock_existing(touch(LOCK)?)?;
        Ok(Self { _lock })
    }

    /// From now on systemd settles the host once this process is gone, and at each boot.
    pub fn set_guard(&self) -> Result<()> {
        write(&path(SETTLE), include_str!("settle.sh"))?;
        write(Path::new(UNIT_FILE), include_str!("vhd-machine.service"))?;
        systemctl("enable the machine's unit", &["--quiet", "enable", UNIT]).run()?;
        // A start would be merged with the run that an earlier command left, which may be ending.
        systemctl("guard the machine", &["--no-block", "restart", UNIT]).run()
    }

    pub fn settle(&self, options: &[&str]) -> Result<()> {
        let script = path(SETTLE).to_string_lossy().into_owned();
        // Not from its file, which a full disk may lack.
        let args = [&["-c", include_str!("settle.sh"), &script], options].concat();
        Program::new("settle the machine", "sh", args)
            .despite_cancel()
            .run()
    }

    pub fn activate(&self, side: &str) -> Result<()> {
        let staged = path("active.new");
        remove_if_there(&staged)?;
        fs_err::os::unix::fs::symlink(side, &staged)?;
        // The link must not reach the disk before the side that it names.
        rustix::fs::sync();
        fs_err::rename(staged, path(ACTIVE))?;
        flush(Path::new(FOLDER))
    }

    /// Stops both sides, for good.
    pub fn deactivate(&self) -> Result<()> {
        remove_if_there(&path(ACTIVE))?;
        self.settle(&[])
    }

    pub fn remove_guard(&self) -> Result<()> {
        if Path::new(UNIT_FILE).exists() {
            let disable = ["--quiet", "--no-reload", "disable", "--now", UNIT];
            systemctl("disable the machine's unit", &disable).run()?;
            // It fails if there is nothing to forget.
            systemctl("forget the machine's unit", &["reset-failed", UNIT]).output()?;
            fs_err::remove_file(UNIT_FILE)?;
        }
        systemctl("reload systemd", &["daemon-reload"]).run()
    }
}

pub fn remove_if_there(path: &Path) -> Result<()> {
    match fs_err::remove_file(path) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}
