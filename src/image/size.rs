//! What a finished image's bytes are taken up by, as its guest reports it at the very end.

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;

const MOST_FOLDERS: usize = 1000;
/// The guest leaves out smaller ones.
const LEAST_FOLDER_BYTES: u64 = 1 << 20;

/// By name.
pub type Bytes = BTreeMap<String, u64>;

/// Each table is a view of its own: a file may be in a package, a component and several folders.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Size {
    pub bytes: u64,
    /// The file systems that were counted.
    pub mounts: Vec<String>,
    pub packages: Bytes,
    pub components: Bytes,
    pub images: Bytes,
    /// Each with all that is below it.
    pub folders: Bytes,
    /// A folder that is not listed lies too deep, or has no more than this.
    pub unlisted_folder_bytes: u64,
}

impl Size {
    /// From rows of a kind, bytes and a name, in base64. The total comes last.
    pub fn decode(text: &str) -> Result<Self> {
        let rows = STANDARD.decode(text).context("the report is damaged")?;
        let mut size = Self::default();
        for row in rows.split_inclusive(|byte| *byte == b'\n') {
            let row = row.strip_suffix(b"\n").context("the report is cut short")?;
            let fields = row.splitn(3, |byte| *byte == b'\t').map(printable);
            let [kind, bytes, name] = &Vec::from_iter(fields)[..] else {
                bail!("`{}` is not understood", printable(row));
            };
            let bytes: u64 = bytes.parse().context("the report is damaged")?;
            let table = match kind.as_str() {
                "package" => &mut size.packages,
                "component" => &mut size.components,
                "image" => &mut size.images,
                "folder" => &mut size.folders,
                "mount" => {
                    size.mounts.push(name.clone());
                    continue;
                }
                "total" => return Ok(Self { bytes, ..size }.bounded()),
                _ => bail!("`{}` is not understood", printable(row)),
            };
            let sum = table.entry(name.clone()).or_default();
            *sum = sum.saturating_add(bytes);
        }
        bail!("the guest could not measure it, and `build.log` may say why")
    }

    /// A folder is never smaller than one inside it, so each that stays keeps those above it.
    fn bounded(mut self) -> Self {
        let mut sizes = Vec::from_iter(self.folders.values().copied());
        sizes.sort_by_key(|bytes| Reverse(*bytes));
        let first_left_out = sizes.get(MOST_FOLDERS).copied();
        self.folders.retain(|_, it| Some(*it) > first_left_out);
        self.unlisted_folder_bytes = first_left_out.unwrap_or(LEAST_FOLDER_BYTES);
        self
    }
}

/// A name of a file, with control characters and bytes that are no UTF-8 as escapes.
pub fn printable(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        for character in chunk.valid().chars() {
            match character.is_control() {
                true => text.extend(character.escape_default()),
                false => text.push(character),
            }
        }
        text += &chunk.invalid().escape_ascii().to_string();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_report_is_taken() {
        let rows = b"folder\t7\t/a\tb\xff\x1b[0m\ntotal\t1234\t/\n";
        let size = Size::decode(&STANDARD.encode(rows)).unwrap();
        assert_eq!(size.bytes, 1234);
        assert_eq!(size.folders[r"/a\tb\xff\u{1b}[0m"], 7);
        for end in 0..rows.len() {
            assert!(Size::decode(&STANDARD.encode(&rows[..end])).is_err());
        }
    }

    #[test]
    fn the_largest_folders_are_kept() {
        let rows = (1..=1500).map(|mib| format!("folder\t{}\t/{mib}\n", mib << 20));
        let rows = String::from_iter(rows) + "total\t1\t/\n";
        let size = Size::decode(&STANDARD.encode(rows)).unwrap();
        assert_eq!(size.folders.len(), MOST_FOLDERS);
        assert_eq!(size.unlisted_folder_bytes, 500 << 20);
        assert!(size.folders.contains_key("/501"));
    }
}
