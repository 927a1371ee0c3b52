//! The bytes of one file, as they will reach a guest.

use crate::host::{digest, files, sparse};
use crate::report::Problem;
use anyhow::{Result, ensure};
use serde::Serialize;
use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

const LINUX_TEXT: [&str; 8] = [
    "sh", "bash", "service", "socket", "timer", "path", "mount", "target",
];

/// The variables that a step goes without unless something names them.
pub const ON_REQUEST: [&str; 6] = [
    "IMAGE_VERSION",
    "SOURCE_DATE_EPOCH",
    "VHD_TARGET",
    "VHD_SKU",
    "VHD_GENERATION",
    "VHD_FEATURES",
];
/// Longer than any of those.
const OVERLAP: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reading {
    Verbatim,
    /// Scripts and systemd units are read as `Script`, the rest as `Verbatim`.
    ForLinux,
    /// Loses a byte order mark and CRLF, which a shell cannot run.
    Script,
}

#[derive(Clone, Debug, Serialize)]
pub struct Content {
    pub sha256: String,
    pub size: u64,
    /// It starts with `#!` or is an ELF program.
    #[serde(skip)]
    pub is_program: bool,
    #[serde(skip)]
    data: Data,
    #[serde(skip)]
    requests: Arc<OnceLock<BTreeSet<&'static str>>>,
}

#[derive(Clone, Debug)]
enum Data {
    Memory(Arc<[u8]>),
    Disk(PathBuf),
}

impl Content {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        let bytes = bytes.as_ref();
        Self {
            sha256: digest::of_bytes(bytes),
            size: bytes.len() as u64,
            is_program: is_program(bytes),
            data: Data::Memory(bytes.into()),
            requests: Arc::default(),
        }
    }

    pub fn read_bytes(name: &str, bytes: &[u8], reading: Reading) -> Result<Self> {
        if is_text(name, bytes, reading) {
            return Ok(Self::new(
                &files::decode_text(bytes, name).map_err(hint)?.text,
            ));
        }
        Ok(Self::new(bytes))
    }

    /// Only text is held in memory, so a file may be of any size.
    pub fn read_file(name: &str, path: &Path, reading: Reading) -> Result<Self> {
        let file = fs_err::File::open(path).map_err(|error| Problem::new(error.to_string()))?;
        let size = file.metadata()?.len();
        let mut start = Vec::new();
        file.take(8).read_to_end(&mut start)?;
        if is_text(name, &start, reading) {
            return Ok(Self::new(&files::read_text(path, name).map_err(hint)?.text));
        }
        Ok(Self {
            sha256: digest::of_file(path)?,
            size,
            is_program: is_program(&start),
            data: Data::Disk(path.to_owned()),
            requests: Arc::default(),
        })
    }

    /// The text of what was read as a script.
    pub fn text(&self) -> Option<&str> {
        match &self.data {
            Data::Memory(bytes) => str::from_utf8(bytes).ok(),
            Data::Disk(_) => None,
        }
    }

    /// Those of `ON_REQUEST` that it names. It is searched once, whichever clone is asked.
    pub fn requests(&self) -> Result<&BTreeSet<&'static str>> {
        if let Some(known) = self.requests.get() {
            return Ok(known);
        }
        let (mut found, mut window) = (BTreeSet::new(), Vec::new());
        match &self.data {
            Data::Memory(bytes) => found.extend(requests_in(bytes)),
            Data::Disk(path) => {
                sparse::read_data(path, |_, bytes| {
                    window.drain(..window.len().saturating_sub(OVERLAP));
                    window.extend_from_slice(bytes);
                    found.extend(requests_in(&window));
                    Ok(())
                })?;
            }
        }
        Ok(self.requests.get_or_init(|| found))
    }

    /// Lends the bytes to `read`, and fails if they are no longer those that were planned.
    pub fn with_reader(&self, read: impl FnOnce(&mut dyn Read) -> Result<()>) -> Result<()> {
        match &self.data {
            Data::Memory(bytes) => read(&mut &bytes[..]),
            Data::Disk(path) => {
                read(&mut fs_err::File::open(path)?)?;
                let unchanged = digest::of_file(path)? == self.sha256;
                ensure!(unchanged, "`{}` changed during the build", path.display());
                Ok(())
            }
        }
    }
}

pub fn requests_in(bytes: &[u8]) -> impl Iterator<Item = &'static str> {
    let is_named = |name: &&str| memchr::memmem::find(bytes, name.as_bytes()).is_some();
    ON_REQUEST.into_iter().filter(is_named)
}

fn hint(mut error: anyhow::Error) -> anyhow::Error {
    if let Some(problem) = error.downcast_mut::<Problem>() {
        let help = "a mapped script that carries binary data needs `verbatim = true`";
        problem.help.push(help.to_owned());
    }
    error
}

fn is_program(start: &[u8]) -> bool {
    start.starts_with(b"#!") || start.starts_with(b"\x7fELF")
}

fn is_text(name: &str, start: &[u8], reading: Reading) -> bool {
    match reading {
        Reading::Verbatim => false,
        Reading::Script => true,
        Reading::ForLinux => {
            let extension = name.rsplit_once('.').map(|(_, end)| end.to_lowercase());
            extension.is_some_and(|extension| LINUX_TEXT.contains(&extension.as_str()))
                || encoding_rs::UTF_8.decode(start).0.starts_with("#!")
        }
    }
}
