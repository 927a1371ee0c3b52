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
/// In a GPT and in an MBR.
const EFI_SYSTEM: [&str; 2] = ["C12A7328-F81F-11D2-BA4B-00A0C93EC93B", "ef"];
const SUPERBLOCK: u64 = 1024;
const BLOCK_COUNT: usize = 0x04;
const LOG_BLOCK_SIZE: usize = 0x18;

#[derive(Deserialize)]
pub struct Table {
    pub label: String,
    pub partitions: Vec<Partition>,
    /// The start of the largest partition that is seen to hold a system.
    #[serde(skip)]
    system: Option<u64>,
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
        let mut table = serde_json::from_str::<Dump>(json)?.partitiontable;
        let has_system = |part: &&Partition| {
            let opened = part.open(disk);
            opened.is_ok_and(|it| it.exists("/etc/passwd").unwrap_or_default())
        };
        let systems = table.partitions.iter().filter(has_system);
        table.system = systems.max_by_key(|part| part.size).map(|part| part.start);
        Ok(table)
    }

    /// Only ext4 can be looked into. Cloud images give the rest of the disk to their root.
    pub fn root(&self) -> Result<&Partition> {
        let rank = |part: &&Partition| (Some(part.start) == self.system, part.size);
        let root = self.partitions.iter().max_by_key(rank);
        root.context("the disk has no partitions")
    }

    pub fn after_root(&self) -> Result<Option<&Partition>> {
        let end = self.root()?.end();
        let later = self.partitions.iter().filter(|part| part.offset() >= end);
        Ok(later.min_by_key(|part| part.start))
    }

    pub fn has_esp(&self) -> bool {
        let mut kinds = self.partitions.iter().map(|part| part.kind.as_str());
        kinds.any(|kind| EFI_SYSTEM.contains(&kind))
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

    pub fn end(&self) -> u64 {
        self.offset() + self.length()
    }

    /// As `blkid` names it, or empty.
    pub fn file_system(&self, disk: &Path) -> Result<String> {
        let (offset, size) = (self.offset().to_string(), self.length().to_string());
        let args = [
            "-p", "-s", "TYPE", "-o", "value", "-O", &offset, "-S", &size,
        ];
        let args = args.into_iter().map(Path::new).chain([disk]);
        let said = Program::new("name the file system", "blkid", args).output()?;
        Ok(String::from_utf8_lossy(&said.stdout).trim().to_owned())
    }

    fn open(&self, disk: &Path) -> Result<Ext4> {
        let window = Window(File::open(disk)?, self.offset());
        Ext4::load(Box::new(window)).context("cannot read the root file system as ext4")
    }

    /// `None` unless it is ext4 or one of its forebears.
    fn superblock(&self, disk: &Path) -> Result<Option<[u8; 0x68]>> {
        let mut block = [0; 0x68];
        File::open(disk)?.read_exact_at(&mut block, self.offset() + SUPERBLOCK)?;
        Ok((block[0x38..0x3a] == [0x53, 0xef]).then_some(block))
    }

    /// Whether it is ext4, and fills the partition already.
    pub fn is_filled(&self, disk: &Path) -> Result<bool> {
        let Some(block) = self.superblock(disk)? else {
            return Ok(false);
        };
        let blocks = u32::from_le_bytes(block[BLOCK_COUNT..][..4].try_into()?);
        Ok(u64::from(blocks) == self.length() / (1024 << block[LOG_BLOCK_SIZE].min(6)))
    }

    pub fn number(&self) -> &str {
        let name = self.node.trim_end_matches(|c: char| c.is_ascii_digit());
        &self.node[name.len()..]
    }
}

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

pub fn open_root(disk: &Path) -> Result<Ext4> {
    Table::read(disk)?.root()?.open(disk)
}

#[derive(PartialEq)]
pub enum Health {
    Clean,
    /// Its journal is still to be replayed.
    NotUnmounted,
    Damaged,
}

/// What an ext4 root says of itself. Any other is taken to be clean.
pub fn health(disk: &Path) -> Result<Health> {
    const STATE: usize = 0x3a;
    const VALID: u8 = 1;
    const HAS_ERRORS: u8 = 2;
    const INCOMPATIBLE_FEATURES: usize = 0x60;
    const NEEDS_RECOVERY: u8 = 4;
    Ok(match Table::read(disk)?.root()?.superblock(disk)? {
        Some(block) if block[STATE] & (VALID | HAS_ERRORS) != VALID => Health::Damaged,
        Some(block) if block[INCOMPATIBLE_FEATURES] & NEEDS_RECOVERY != 0 => Health::NotUnmounted,
        _ => Health::Clean,
    })
}

/// The file of an ext4 root that holds the byte at `offset` of the disk, if `debugfs` finds one.
pub fn file_at(disk: &Path, offset: u64) -> Option<String> {
    let table = Table::read(disk).ok()?;
    let root = table.root().ok().filter(|root| offset < root.end())?;
    let block_size = 1024 << root.superblock(disk).ok()??[LOG_BLOCK_SIZE].min(6);
    let device = format!("{}?offset={}", disk.file_name()?.to_str()?, root.offset());
    let ask = |request: String| {
        let debugfs = Program::new("find a file", "debugfs", ["-R", &request, &device]);
        let answer = debugfs.within(disk.parent()?).read().ok()?;
        Some(answer.lines().nth(1)?.split_once('\t')?.1.to_owned())
    };
    let block = offset.checked_sub(root.offset())? / block_size;
    let inode: u64 = ask(format!("icheck {block}"))?.parse().ok()?;
    Some(ask(format!("ncheck {inode}"))?.replacen("//", "/", 1))
}
