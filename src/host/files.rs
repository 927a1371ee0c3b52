//! Results that appear whole or not at all, and text as people save it.

use crate::report::{Problem, Source};
use anyhow::{Context, Result};
use fs_err::File;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::TempDir;

/// For files that are parsed whole. The largest real one, a `components.json`, has 84 kB.
const TEXT_LIMIT: u64 = 8 << 20;
const STAGING_PREFIX: &str = ".vhd-staging-";

pub fn read_text(path: &Path, name: &str) -> Result<Arc<Source>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(TEXT_LIMIT + 1).read_to_end(&mut bytes))
        .map_err(|error| Problem::new(error.to_string()))?;
    decode_text(&bytes, name)
}

pub fn decode_text(bytes: &[u8], name: &str) -> Result<Arc<Source>> {
    if bytes.len() as u64 > TEXT_LIMIT {
        let limit = TEXT_LIMIT >> 20;
        return Err(Problem::new(format!("`{name}` is over the limit of {limit} MiB")).into());
    }
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(Source::new(name, text.replace("\r\n", "\n"))),
        _ => Err(Problem::new(format!("`{name}` is not UTF-8 text"))
            .help("save it as UTF-8")
            .into()),
    }
}

pub fn write_atomically(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    let folder = parent(path)?;
    let mut staged = tempfile::Builder::new()
        .permissions(PermissionsExt::from_mode(0o666))
        .tempfile_in(&folder)
        .with_context(|| format!("cannot write in `{}`", folder.display()))?;
    staged.write_all(bytes.as_ref())?;
    staged.as_file().sync_all()?;
    staged
        .persist(path)
        .with_context(|| format!("cannot write `{}`", path.display()))?;
    Ok(())
}

/// Waits for an exclusive lock, which ends when the file is dropped or the process dies.
pub fn lock(path: &Path) -> Result<File> {
    parent(path)?;
    let file = File::options().create(true).append(true).open(path)?;
    loop {
        match file.file().try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => super::cancel::check()?,
            locked => return Ok(locked.map(|()| file)?),
        }
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
}

fn parent(path: &Path) -> Result<PathBuf> {
    let mut folder = std::path::absolute(path)?;
    folder.pop();
    fs_err::create_dir_all(&folder)?;
    Ok(folder)
}

/// A folder that is removed when dropped. If its process is killed, the next one made in
/// the same place removes it.
pub struct Staging {
    folder: TempDir,
    _in_use: File,
}

impl Staging {
    pub fn inside(parent: &Path) -> Result<Self> {
        let parent = std::path::absolute(parent)?;
        fs_err::create_dir_all(&parent)?;
        // Keeps a sweep from seeing a new folder before it is locked.
        let turn = File::open(&parent)?;
        turn.file().lock()?;
        sweep(&parent)?;
        let folder = tempfile::Builder::new()
            .prefix(STAGING_PREFIX)
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(&parent)
            .with_context(|| format!("cannot write in `{}`", parent.display()))?;
        let in_use = File::open(folder.path())?;
        in_use.file().lock()?;
        Ok(Self {
            folder,
            _in_use: in_use,
        })
    }

    pub fn beside(target: &Path) -> Result<Self> {
        Self::inside(&parent(target)?)
    }

    /// For keys and secrets. macOS has no folder in memory, and gets a private one on disk.
    pub fn in_memory() -> Result<Self> {
        match cfg!(target_os = "linux") {
            true => Self::inside(Path::new("/dev/shm")),
            false => Self::inside(&std::env::temp_dir()),
        }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Makes a folder in this one.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs_err::create_dir_all(&path)?;
        Ok(path)
    }
}

/// Moves the folder `staged` to `target`. What was there is left at `staged`.
pub fn replace_folder(staged: &Path, target: &Path) -> Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    if !target.exists() {
        parent(target)?;
        return Ok(fs_err::rename(staged, target)?);
    }
    renameat_with(CWD, staged, CWD, target, RenameFlags::EXCHANGE)
        .with_context(|| format!("cannot replace `{}`", target.display()))
}

fn sweep(parent: &Path) -> Result<()> {
    for entry in fs_err::read_dir(parent)? {
        let entry = entry?;
        let is_staging = entry
            .file_name()
            .to_string_lossy()
            .starts_with(STAGING_PREFIX);
        if is_staging
            && let Ok(folder) = File::open(entry.path())
            && folder.file().try_lock().is_ok()
        {
            super::process::stop_orphans(&entry.path());
            // Another user's leftovers cannot be removed, and are no reason to stop.
            let _ = fs_err::remove_dir_all(entry.path());
        }
    }
    Ok(())
}
