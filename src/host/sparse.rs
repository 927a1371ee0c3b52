//! Reads and copies disk files without touching their holes.

use super::cancel;
use anyhow::{Context, Result};
use fs_err::File;
use fs_err::os::unix::fs::FileExt;
use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use std::ops::Range;
use std::path::Path;

const CHUNK: u64 = 1 << 20;
const BLOCK: u64 = 4096;
const WRITE_BEHIND: usize = 16 << 20;

/// The ranges of `file` that are not holes.
pub fn data_ranges(file: &File) -> Result<Vec<Range<u64>>> {
    let mut ranges = Vec::new();
    let mut position = 0;
    loop {
        let start = match seek(file, SeekFrom::Data(position)) {
            Err(Errno::NXIO) => return Ok(ranges),
            found => found.with_context(|| format!("cannot read `{}`", file.path().display()))?,
        };
        position = seek(file, SeekFrom::Hole(start))?;
        ranges.push(start..position);
    }
}

/// Gives each piece of data to `visit`, in order and with its offset. Returns the file's length.
/// Pieces are whole blocks, wherever the file system has its holes.
pub fn read_data(path: &Path, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<u64> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut buffer = vec![0; length.min(CHUNK) as usize];
    let mut done = 0;
    for range in data_ranges(&file)? {
        let start = done.max(range.start / BLOCK * BLOCK);
        done = length.min(range.end.next_multiple_of(BLOCK));
        let range = start..done;
        for offset in range.clone().step_by(CHUNK as usize) {
            cancel::check()?;
            let size = buffer.len().min((range.end - offset) as usize);
            file.read_exact_at(&mut buffer[..size], offset)?;
            visit(offset, &buffer[..size])?;
        }
    }
    Ok(length)
}

/// Gives the checksum of what it has read.
pub fn copy(from: &Path, to: &Path) -> Result<u32> {
    let copy = File::create(to)?;
    #[cfg(target_os = "linux")]
    if rustix::fs::ioctl_ficlone(&copy, File::open(from)?).is_ok() {
        return checksum(to);
    }
    copy.set_len(fs_err::metadata(from)?.len())?;
    let mut unsent = 0;
    checksum_with(from, |offset, bytes| {
        copy.write_all_at(bytes, offset)?;
        unsent += bytes.len();
        if unsent >= WRITE_BEHIND {
            unsent = 0;
            write_behind(&copy);
        }
        Ok(())
    })
}

/// Starts writing without waiting, and frees the memory of what has been written. A virtual machine
/// can take ten times as long to fill new memory as to use the same again.
fn write_behind(_file: &File) {
    #[cfg(target_os = "linux")]
    let _ = rustix::fs::fadvise(_file, 0, None, rustix::fs::Advice::DontNeed);
}

/// Notices damage at the speed of a copy. Zeros and holes count as the same.
pub fn checksum(path: &Path) -> Result<u32> {
    checksum_with(path, |_, _| Ok(()))
}

fn checksum_with(path: &Path, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<u32> {
    static ZEROS: [u8; BLOCK as usize] = [0; BLOCK as usize];
    let mut sum = crc32fast::Hasher::new();
    let length = read_data(path, |offset, bytes| {
        for (number, block) in (offset / BLOCK..).zip(bytes.chunks(ZEROS.len())) {
            if block != &ZEROS[..block.len()] {
                sum.update(&number.to_le_bytes());
                sum.update(block);
            }
        }
        visit(offset, bytes)
    })?;
    sum.update(&length.to_le_bytes());
    Ok(sum.finalize())
}
