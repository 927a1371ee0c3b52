//! The partitions of a disk file, and its root file system, read without root or a mount.

use crate::host::process::Program;
use anyhow::{Context, Result};
use ext4_view::{Ext4, Ext4Read};
use fs_err::File;
use fs_err::os::unix::fs::FileExt;
use serde::Deserialize;
use std::path::Path;

const SECTOR: u64 = 512;
const EXTENDED_BOOT: &str = "BC13C2FF-59E6-4262-A352-B275FD6F7172";

#[derive(Deserialize)]
pub struct Table {
    pub label: String,
    partitions: Vec<Partition>,
}

#[derive(Deserialize)]
pub struct Partition {
    node: String,
    start: u64,
    size: u64,
    #[serde(rename = "type")]
    kind: String,
}

impl Table {
    pub fn read(disk: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Dump {
            partitiontable: Table,
        }
        let args = [Path::new("--json"), disk];
        let dump = Program::new("read the partition table", "sfdisk", args).read()?;
        // A note about the backup table may come first.
        let json = &dump[dump.find('{').unwrap_or_default()..];
        Ok(serde_json::from_str::<Dump>(json)?.partitiontable)
    }

    /// Cloud images give the rest of the disk to their root.
    pub fn root(&self) -> Result<&Partition> {
        let largest = self
            .partitions
            .iter()
            .max_by_key(|partition| partition.size);
        largest.context("the disk has no partitions")
    }

    pub fn boot(&self) -> Option<&Partition> {
        self.partitions
            .iter()
            .find(|partition| partition.kind == EXTENDED_BOOT)
    }
}

impl Partition {
    pub fn offset(&self) -> u64 {
        self.start * SECTOR
    }

    pub fn length(&self) -> u64 {
        self.size * SECTOR
    }

    pub fn number(&self) -> &str {
        let name = self.node.trim_end_matches(|c: char| c.is_ascii_digit());
        &self.node[name.len()..]
    }
}

pub fn open_root(disk: &Path) -> Result<Ext4> {
    struct Window(File, u64);

    impl Ext4Read for Window {
        fn read(
            &mut self,
            start: u64,
            bytes: &mut [u8],
        ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
            Ok(self.0.read_exact_at(bytes, self.1 + start)?)
        }
    }

    let window = Window(File::open(disk)?, Table::read(disk)?.root()?.offset());
    Ext4::load(Box::new(window)).context("cannot read the root file system as ext4")
}
