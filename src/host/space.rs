//! Room on the host's file systems.

use crate::report::Problem;
use indicatif::HumanBytes;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A write that fails leaves a little unused.
const AS_GOOD_AS_FULL: u64 = 16 << 20;

/// The one that holds a path, or would.
pub struct FileSystem {
    mount_point: PathBuf,
    pub free: u64,
}

impl FileSystem {
    /// `None` if it does not say how large it is.
    pub fn of(path: &Path) -> Option<Self> {
        let path = std::path::absolute(path).ok()?;
        let real = path.ancestors().find_map(|it| it.canonicalize().ok())?;
        let device = |path: &Path| path.metadata().map(|it| it.dev()).ok();
        let within = real.ancestors();
        let top = within.take_while(|it| device(it) == device(&real)).last()?;
        let about = rustix::fs::statvfs(&real).ok()?;
        (about.f_blocks > 0).then(|| Self {
            mount_point: top.to_owned(),
            free: about.f_bavail.saturating_mul(about.f_frsize),
        })
    }

    pub fn is_full(&self) -> bool {
        self.free < AS_GOOD_AS_FULL
    }
}

impl std::fmt::Display for FileSystem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (place, free) = (self.mount_point.display(), HumanBytes(self.free));
        write!(f, "the file system at `{place}` has {free} free")
    }
}

/// `setting` is what moves `folder` elsewhere.
pub fn require(folder: &Path, bytes: u64, setting: &str) -> Result<(), Problem> {
    match FileSystem::of(folder).filter(|found| found.free < bytes) {
        None => Ok(()),
        Some(found) => {
            let (folder, needed) = (folder.display(), HumanBytes(bytes));
            let message = format!("{found}, and the build needs at least {needed} in `{folder}`");
            let help = format!("make room there, or choose another place with `{setting}`");
            Err(Problem::new(message).help(help))
        }
    }
}
