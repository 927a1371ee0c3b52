//! Results that appear whole or not at all, and text as people save it.

use super::deadline::Deadline;
use super::janitor::{self, News};
use super::orphans;
pub use super::orphans::STAGING_PREFIX;
use crate::report::{self, Problem, Source};
use anyhow::{Context, Result};
use fs_err::File;
use std::fs::TryLockError;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// For files that are parsed whole. The largest real one, a `components.json`, has 84 kB.
const TEXT_LIMIT: u64 = 8 << 20;
const LOCK_POLL: Duration = Duration::from_millis(5);
/// Most locks are held for a moment, which is worth neither a word nor giving up.
const PATIENCE: Duration = Duration::from_secs(2);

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
    await_lock(file, std::fs::File::try_lock)
}

/// The same for a file or folder that is there already.
pub fn lock_existing(path: &Path) -> Result<File> {
    await_lock(File::open(path)?, std::fs::File::try_lock)
}

pub fn lock_shared(path: &Path) -> Result<File> {
    await_lock(File::open(path)?, std::fs::File::try_lock_shared)
}

fn await_lock(file: File, attempt: fn(&std::fs::File) -> Result<(), TryLockError>) -> Result<File> {
    let what = format!("another `vhd`, which holds `{}`", file.path().display());
    let (started, deadline) = (Instant::now(), Deadline::new(&what));
    let mut unsaid = Some(what);
    loop {
        match attempt(file.file()) {
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_POLL),
            locked => return Ok(locked.map(|()| file)?),
        }
        if started.elapsed() > PATIENCE {
            super::cancel::check()?;
            deadline.check()?;
            if let Some(what) = unsaid.take() {
                report::note(format!("waiting for {what}"));
            }
        }
    }
}

fn parent(path: &Path) -> Result<PathBuf> {
    let mut folder = std::path::absolute(path)?;
    folder.pop();
    fs_err::create_dir_all(&folder)?;
    Ok(folder)
}

/// A folder that is removed when dropped. If its process is killed the janitor removes it, or else
/// the next one that is made in the same place.
pub struct Staging {
    folder: PathBuf,
    _in_use: File,
}

impl Staging {
    pub fn inside(parent: &Path) -> Result<Self> {
        let parent = std::path::absolute(parent)?;
        fs_err::create_dir_all(&parent)?;
        // Keeps a sweep from seeing a new folder before it is locked.
        let _turn = sweep(&parent)?;
        let folder = tempfile::Builder::new()
            .prefix(STAGING_PREFIX)
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(&parent)
            .with_context(|| format!("cannot write in `{}`", parent.display()))?
            .keep();
        janitor::tell(&News::Made(folder.clone()));
        Ok(Self {
            _in_use: lock_existing(&folder)?,
            folder,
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
        &self.folder
    }

    /// Makes a folder in this one.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs_err::create_dir_all(&path)?;
        Ok(path)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        if std::fs::remove_dir_all(&self.folder).is_err() {
            orphans::remove(&self.folder);
        }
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

/// Removes the scratch folders in `parent` whose makers have died. Gives the lock of `parent`.
pub fn sweep(parent: &Path) -> Result<File> {
    let turn = lock_existing(parent)?;
    for entry in fs_err::read_dir(std::path::absolute(parent)?)? {
        let entry = entry?;
        if (entry.file_name().to_string_lossy()).starts_with(STAGING_PREFIX) {
            orphans::clear(&entry.path());
        }
    }
    Ok(turn)
}
