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
pub fn read_data(path: &Path, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<u64> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut buffer = vec![0; length.min(CHUNK) as usize];
    for range in data_ranges(&file)? {
        for offset in range.clone().step_by(CHUNK as usize) {
            cancel::check()?;
            let size = buffer.len().min((range.end - offset) as usize);
            file.read_exact_at(&mut buffer[..size], offset)?;
            visit(offset, &buffer[..size])?;
        }
    }
    Ok(length)
}

pub fn copy(from: &Path, to: &Path) -> Result<()> {
    let copy = File::create(to)?;
    #[cfg(target_os = "linux")]
    if rustix::fs::ioctl_ficlone(&copy, File::open(from)?).is_ok() {
        return Ok(());
    }
    let length = read_data(from, |offset, bytes| Ok(copy.write_all_at(bytes, offset)?))?;
    Ok(copy.set_len(length)?)
}
