//! The downloads in a folder of `vhd fetch --into`. Users store these, so the format is versioned.
//!
//! Each file is `sha256/<digest>`. After its first line, the list has an answer and an address on
//! each line. A later line wins.

use super::Blob;
use crate::host::digest;
use crate::image::earlier::KEPT_LIST;
use crate::report::Problem;
use crate::workspace::component::is_sha256;
use anyhow::{Result, ensure};
use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

const HEADING: &str = "format\t1";
const BLOBS: &str = "sha256";
/// Package managers probe for optional files, so an absence is an answer too.
pub(super) const ABSENT: &str = "absent";
/// The answer of a host that a guest reached with HTTPS or a login.
pub(super) const UNSEEN: &str = "unseen";

pub struct Kept {
    folder: PathBuf,
    answers: BTreeMap<String, String>,
}

impl Kept {
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(KEPT_LIST);
        let source = crate::host::files::read_text(&path, &path.display().to_string())?;
        let mut answers = BTreeMap::new();
        let mut lines = source.text.lines();
        if lines.next() != Some(HEADING) {
            let message = format!("`{}` is not in format 1", source.name);
            return Err(Problem::new(message).help("upgrade `vhd`").into());
        }
        for (index, line) in lines.enumerate() {
            let is_answer = |it: &str| is_sha256(it) || [ABSENT, UNSEEN].contains(&it);
            let Some((answer, url)) = line.split_once('\t').filter(|(it, _)| is_answer(it)) else {
                let problem = Problem::new("this line is damaged").help("restore the folder");
                return Err(problem.at(&source.at(source.line(index + 2))).into());
            };
            answers.insert(url.to_owned(), answer.to_owned());
        }
        let is_missing = |it: &str| is_sha256(it) && !folder.join(BLOBS).join(it).is_file();
        let missing = Vec::from_iter(answers.iter().filter(|(_, answer)| is_missing(answer)));
        if let [(url, _), ..] = missing[..] {
            let (folder, count) = (folder.display(), missing.len());
            let message =
                format!("`{folder}` lacks {count} of its downloads, such as that of {url}");
            let help = format!("copy the folder again, with `{BLOBS}/`");
            return Err(Problem::new(message).help(help).into());
        }
        Ok(Self {
            folder: folder.to_owned(),
            answers,
        })
    }

    pub(super) fn answer(&self, url: &str) -> Option<&str> {
        self.answers.get(url).map(String::as_str)
    }

    pub(super) fn blob(&self, sha256: &str) -> Result<Option<Blob>> {
        let path = self.folder.join(BLOBS).join(sha256);
        if !is_sha256(sha256) || !path.exists() {
            return Ok(None);
        }
        ensure!(
            digest::of_file(&path)? == sha256,
            "`{}` is damaged; restore the folder",
            path.display()
        );
        Ok(Some(Blob {
            size: fs_err::metadata(&path)?.len(),
            sha256: sha256.to_owned(),
            path,
        }))
    }

    pub fn unseen_hosts(&self) -> Vec<&str> {
        let unseen = self.answers.iter().filter(|(_, answer)| *answer == UNSEEN);
        unseen.map(|(host, _)| host.as_str()).collect()
    }

    /// How many files it has, and their bytes.
    pub fn measure(&self) -> Result<(usize, u64)> {
        let entries = fs_err::read_dir(self.folder.join(BLOBS))?;
        let sizes = entries.map(|entry| Ok(entry?.metadata()?.len()));
        let sizes = sizes.collect::<Result<Vec<_>>>()?;
        Ok((sizes.len(), sizes.iter().sum()))
    }
}

/// Fills a folder that is not in its place yet. Many threads may do so at once.
#[derive(Clone)]
pub struct Keeper(pub(super) PathBuf);

impl Keeper {
    pub fn start(folder: &Path) -> Result<()> {
        fs_err::create_dir_all(folder.join(BLOBS))?;
        Ok(fs_err::write(
            folder.join(KEPT_LIST),
            format!("{HEADING}\n"),
        )?)
    }

    pub(super) fn add(&self, blob: &Blob) -> Result<()> {
        let path = self.0.join(BLOBS).join(&blob.sha256);
        if !path.exists() {
            let staged = tempfile::NamedTempFile::new_in(&self.0)?;
            fs_err::copy(&blob.path, staged.path())?;
            staged.persist(path)?;
        }
        Ok(())
    }

    pub(super) fn note(&self, url: &str, answer: &str) -> Result<()> {
        let mut list = fs_err::File::options()
            .append(true)
            .open(self.0.join(KEPT_LIST))?;
        Ok(list.write_all(format!("{answer}\t{url}\n").as_bytes())?)
    }
}
