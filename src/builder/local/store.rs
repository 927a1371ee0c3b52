//! The cache of disks: bases, and the layers on top of them. Processes share it safely.

use crate::host::files::{self, Staging};
use crate::host::{self, cancel, digest, sparse};
use crate::image::record::{BaseUsed, Trace};
use anyhow::Result;
use chrono::{DateTime, Utc};
use fs_err::File;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub const FORMAT: u32 = 1;
const DESCRIPTION: &str = "layer.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layer {
    pub format: u32,
    pub key: String,
    /// The one that made it; others may share it.
    pub target: String,
    /// Null for a base.
    pub stage: Option<String>,
    /// A digest for each part of the key, so that a miss can be explained.
    pub inputs: BTreeMap<String, String>,
    pub made_at: DateTime<Utc>,
    /// Never later than that of the layer below.
    pub expires_at: Option<DateTime<Utc>>,
    pub base: BaseUsed,
    pub trace: Trace,
    /// Of the disk and of the fields above. `Store::add` sets it.
    pub checksum: Option<String>,
}

impl Layer {
    pub fn is_expired(&self) -> bool {
        self.expires_at.is_some_and(|time| time <= Utc::now())
    }

    fn checksum_with(&self, of_disk: u32) -> Result<Option<String>> {
        let mut rest = self.clone();
        rest.checksum = None;
        digest::of_value(&(rest, of_disk)).map(Some)
    }
}

/// A layer that cannot be pruned or replaced while this is held.
pub struct Held {
    pub layer: Layer,
    folder: PathBuf,
    description: File,
}

impl Held {
    pub fn disk(&self) -> PathBuf {
        self.folder.join(super::DISK)
    }

    pub fn bytes(&self) -> u64 {
        self.disk().metadata().map_or(0, |disk| disk.blocks() * 512)
    }

    /// False if the layer is damaged. It is then out of the cache, and `disk` is as it was.
    pub fn copy_to(&self, disk: &Path) -> Result<bool> {
        let partial = tempfile::TempPath::try_from_path(disk.with_extension("partial"))?;
        let is_own = |sum| self.layer.checksum_with(sum).ok() == Some(self.layer.checksum.clone());
        match sparse::copy(&self.disk(), &partial) {
            Ok(sum) if is_own(sum) => Ok(partial.persist(disk).map(|()| true)?),
            // The fault lies with the copy's place, then.
            Err(error) if sparse::checksum(&self.disk()).is_ok_and(is_own) => Err(error),
            _ => {
                cancel::check()?;
                self.discard().map(|()| false)
            }
        }
    }

    /// Another build may have noticed first, and replaced it already.
    fn discard(&self) -> Result<()> {
        let (bin, own) = (Staging::beside(&self.folder)?, self.description.metadata()?);
        let current = self.folder.join(DESCRIPTION).metadata();
        if current.is_ok_and(|current| current.ino() == own.ino()) {
            fs_err::rename(&self.folder, bin.path().join("layer"))?;
        }
        Ok(())
    }
}

pub struct Listed {
    pub layer: Layer,
    pub bytes: u64,
    pub used_at: DateTime<Utc>,
}

pub struct Store(PathBuf);

impl Store {
    pub fn open() -> Result<Self> {
        Ok(Self(host::cache_dir()?.join("layers")))
    }

    /// Only a copy shows whether its disk is sound.
    pub fn find(&self, key: &str) -> Option<Held> {
        let folder = self.0.join(key);
        let description = files::lock_shared(&folder.join(DESCRIPTION)).ok()?;
        let layer: Layer = serde_json::from_reader(std::io::BufReader::new(&description)).ok()?;
        let is_whole =
            layer.format == FORMAT && layer.key == key && folder.join(super::DISK).is_file();
        is_whole.then_some(Held {
            layer,
            folder,
            description,
        })
    }

    pub fn find_fresh(&self, key: &str) -> Option<Held> {
        let is_fresh = |held: &Held| held.layer.checksum.is_some() && !held.layer.is_expired();
        self.find(key).filter(is_fresh)
    }

    /// What is wrong with one that is there, and is not fresh.
    pub fn flaw(&self, key: &str) -> Option<&'static str> {
        match self.find(key) {
            Some(held) if held.layer.is_expired() => Some("it has expired"),
            Some(held) if held.layer.checksum.is_none() => Some("it has no checksum"),
            Some(_) => None,
            None => self.0.join(key).exists().then_some("it is damaged"),
        }
    }

    /// Pruning takes the least recently used first. A cache that is read-only is still usable.
    pub fn mark_used(&self, key: &str) {
        let description = File::open(self.0.join(key).join(DESCRIPTION));
        let _ = description.and_then(|it| it.file().set_modified(SystemTime::now()));
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Hold this while making a layer, so that others wait for it instead of making it too.
    pub fn claim(&self, key: &str) -> Result<File> {
        files::lock(&self.0.join("claims").join(key))
    }

    /// `fill` writes the disk at the path that it is given, and gives the checksum of its source.
    pub fn add(&self, fill: impl FnOnce(&Path) -> Result<(Layer, u32)>) -> Result<()> {
        let staging = Staging::inside(&self.0)?;
        let staged = staging.folder("layer")?;
        let disk = staged.join(super::DISK);
        let (mut layer, of_disk) = fill(&disk)?;
        layer.checksum = layer.checksum_with(of_disk)?;
        // The disk is not synced: if a power cut damages it, its checksum shows that.
        files::write_atomically(&staged.join(DESCRIPTION), serde_json::to_vec(&layer)?)?;
        let folder = self.0.join(&layer.key);
        let old = folder.join(DESCRIPTION);
        let _readers = old.exists().then(|| files::lock_existing(&old).ok());
        cancel::check()?;
        files::replace_folder(&staged, &folder)
    }

    /// Removes what `list` cannot show.
    pub fn remove_unreadable(&self) -> Result<()> {
        for entry in fs_err::read_dir(&self.0).into_iter().flatten().flatten() {
            let key = entry.file_name().to_string_lossy().into_owned();
            if hex::decode(&key).is_ok() && self.find(&key).is_none() && !cancel::requested() {
                let bin = Staging::inside(&self.0)?;
                // Another process may have been quicker.
                let _ = fs_err::rename(entry.path(), bin.path().join("layer"));
            }
        }
        Ok(())
    }

    /// The most recently used first.
    pub fn list(&self) -> Vec<Listed> {
        let entries = fs_err::read_dir(&self.0).into_iter().flatten().flatten();
        let mut listed: Vec<Listed> = entries
            .filter_map(|entry| {
                let held = self.find(entry.file_name().to_str()?)?;
                Some(Listed {
                    bytes: held.bytes(),
                    used_at: held.description.metadata().ok()?.modified().ok()?.into(),
                    layer: held.layer,
                })
            })
            .collect();
        listed.sort_by_key(|listed| std::cmp::Reverse(listed.used_at));
        listed
    }

    /// False if a build is reading it.
    pub fn remove(&self, key: &str) -> Result<bool> {
        let folder = self.0.join(key);
        let Ok(description) = File::open(folder.join(DESCRIPTION)) else {
            return Ok(false);
        };
        if description.file().try_lock().is_err() {
            return Ok(false);
        }
        let bin = Staging::inside(&self.0)?;
        Ok(fs_err::rename(folder, bin.path().join("layer")).is_ok())
    }
}
