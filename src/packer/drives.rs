//! The archives that a QEMU guest reads as drives. An emulated guest is slow to decrypt an upload.

use crate::host::digest;
use anyhow::Result;
use serde::Serialize;
use std::ops::Range;
use std::path::Path;

/// Below this, an upload costs less than a drive adds to each boot.
const SMALLEST_BYTES: u64 = 8 << 20;
/// PCI slots after those of the system's disk, which must stay the first.
const SLOTS: Range<u8> = 0x10..0x1f;
/// All that virtio has room for.
const SERIAL_LENGTH: usize = 20;

#[derive(Serialize)]
pub struct Drive {
    archive: String,
    /// The runner's `unpack` derives the same.
    serial: String,
    slot: String,
}

/// Leaves the archives that are to be uploaded.
pub fn take_large(archives: &mut Vec<String>, folder: &Path) -> Result<Vec<Drive>> {
    let (mut drives, mut slots) = (Vec::new(), SLOTS);
    for archive in std::mem::take(archives) {
        if fs_err::metadata(folder.join(&archive))?.len() >= SMALLEST_BYTES
            && let Some(slot) = slots.next()
        {
            drives.push(Drive {
                serial: digest::of_bytes(&archive)[..SERIAL_LENGTH].to_owned(),
                slot: format!("{slot:#x}"),
                archive,
            });
        } else {
            archives.push(archive);
        }
    }
    Ok(drives)
}
