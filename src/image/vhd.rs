//! A fixed VHD: a raw disk, followed by a footer of 512 bytes.

use crate::host::sparse;
use crate::report::Problem;
use anyhow::{Result, ensure};
use fs_err::File;
use fs_err::os::unix::fs::FileExt;
use std::path::Path;

pub const FOOTER_SIZE: u64 = 512;
/// Azure refuses a disk whose size is not a multiple of this.
pub const ALIGNMENT: u64 = 1 << 20;

const COOKIE: &[u8] = b"conectix";
const FIXED: [u8; 4] = 2_u32.to_be_bytes();
/// The largest geometry tells a reader to trust the size in bytes, which no geometry equals.
const GEOMETRY: [u8; 4] = [0xff, 0xff, 16, 255];
/// A footer counts its seconds from the start of this year.
const YEAR_2000: u32 = 946_684_800;
const CURRENT_SIZE: usize = 48;
const DISK_TYPE: usize = 60;
const CHECKSUM: usize = 64;

type Footer = [u8; FOOTER_SIZE as usize];

/// Turns a raw disk into a fixed VHD in place, so that it stays sparse. `time` is a Unix time.
pub fn append_footer(path: &Path, id: [u8; 16], time: u32) -> Result<()> {
    let file = File::options().write(true).open(path)?;
    let size = file.metadata()?.len();
    ensure!(
        size % ALIGNMENT == 0,
        "the size of `{}` is not a multiple of 1 MiB",
        path.display()
    );
    let mut footer: Footer = [0; FOOTER_SIZE as usize];
    let fields: [(usize, &[u8]); 12] = [
        (0, COOKIE),
        (8, &2_u32.to_be_bytes()),
        (12, &0x1_0000_u32.to_be_bytes()),
        (16, &u64::MAX.to_be_bytes()),
        (24, &time.saturating_sub(YEAR_2000).to_be_bytes()),
        (28, b"vhd "),
        (36, b"Wi2k"),
        (40, &size.to_be_bytes()),
        (CURRENT_SIZE, &size.to_be_bytes()),
        (56, &GEOMETRY),
        (DISK_TYPE, &FIXED),
        (68, &id),
    ];
    for (offset, bytes) in fields {
        footer[offset..offset + bytes.len()].copy_from_slice(bytes);
    }
    let checksum = checksum(&footer);
    footer[CHECKSUM..CHECKSUM + 4].copy_from_slice(&checksum);
    Ok(file.write_all_at(&footer, size)?)
}

/// The size of the disk, without its footer. Refuses what Azure would.
pub fn disk_size(path: &Path) -> Result<u64> {
    let file = File::open(path).map_err(|error| Problem::new(error.to_string()))?;
    let refuse = |why: &str| {
        Problem::new(format!(
            "`{}` is not a VHD for Azure: {why}",
            path.display()
        ))
    };
    let size = file.metadata()?.len().checked_sub(FOOTER_SIZE);
    let size = size.ok_or_else(|| refuse("it is too short"))?;
    let mut footer: Footer = [0; FOOTER_SIZE as usize];
    file.read_exact_at(&mut footer, size)?;
    let faults = [
        (!footer.starts_with(COOKIE), "it has no footer"),
        (
            !footer[CHECKSUM..].starts_with(&checksum(&footer)),
            "its footer's checksum is wrong",
        ),
        (
            !footer[DISK_TYPE..].starts_with(&FIXED),
            "it is not of fixed size",
        ),
        (
            !footer[CURRENT_SIZE..].starts_with(&size.to_be_bytes()),
            "its footer states another size",
        ),
        (size % ALIGNMENT != 0, "its size is not aligned to 1 MiB"),
    ];
    match faults.into_iter().find(|(is_fault, _)| *is_fault) {
        Some((_, why)) => Err(refuse(why).into()),
        None => Ok(size),
    }
}

/// Copies a raw disk, or the disk inside a fixed VHD.
pub fn copy_raw(from: &Path, to: &Path) -> Result<()> {
    sparse::copy(from, to)?;
    if let Ok(size) = disk_size(from) {
        File::options().write(true).open(to)?.set_len(size)?;
    }
    Ok(())
}

fn checksum(footer: &Footer) -> [u8; 4] {
    let others = footer[..CHECKSUM].iter().chain(&footer[CHECKSUM + 4..]);
    (!others.map(|&byte| u32::from(byte)).sum::<u32>()).to_be_bytes()
}
