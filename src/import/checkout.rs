//! The folder that is imported. Paths are relative to it, and none may lead out of it.

use crate::host::files;
use crate::report::{Problem, Source};
use crate::workspace::tree::Tree;
use anyhow::Result;
use serde::de::DeserializeOwned;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Checkout {
    pub root: PathBuf,
}

impl Checkout {
    pub fn open(root: &Path) -> Result<Self, Problem> {
        let root = fs_err::canonicalize(root).map_err(|error| Problem::new(error.to_string()))?;
        Ok(Self { root })
    }

    /// Follows links, but only to what lies in the checkout.
    fn locate(&self, path: &str) -> Option<PathBuf> {
        let real = self.root.join(path).canonicalize().ok()?;
        real.starts_with(&self.root).then_some(real)
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.locate(path).is_some_and(|real| real.is_file())
    }

    pub fn has_folder(&self, path: &str) -> bool {
        self.locate(path).is_some_and(|real| real.is_dir())
    }

    pub fn text(&self, path: &str) -> Result<Arc<Source>> {
        files::read_text(&self.root.join(path), path)
    }

    pub fn optional_text(&self, path: &str) -> Result<Option<Arc<Source>>> {
        self.has_file(path).then(|| self.text(path)).transpose()
    }

    /// The files at or below `path`, sorted.
    pub fn files(&self, path: &str) -> Result<Vec<String>> {
        if self.has_file(path) {
            return Ok(vec![path.to_owned()]);
        }
        if !self.has_folder(path) {
            return Ok(Vec::new());
        }
        let mut paths = Tree::Folder(self.root.clone()).files_under(path)?;
        paths.retain(|path| self.has_file(path));
        Ok(paths)
    }

    /// The mode that git would give it, whatever the umask of the clone.
    pub fn mode(&self, path: &str) -> Result<u32> {
        let mode = fs_err::metadata(self.root.join(path))?.permissions().mode();
        Ok(if mode & 0o100 == 0 { 0o644 } else { 0o755 })
    }
}

/// `path` as seen from `folder`, without `.` and `..`. The root is `""`; outside it is `None`.
pub fn join(folder: &str, path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            part => parts.push(part),
        }
    }
    (!path.starts_with('/')).then(|| parts.join("/"))
}

pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn name_of(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

pub fn parse_json<T: DeserializeOwned>(source: &Arc<Source>) -> Result<T, Problem> {
    serde_json::from_str(&source.text)
        .map_err(|error| unreadable(source, error.line(), &error.to_string()))
}

/// A syntax error on a line, which is counted from 1.
pub fn unreadable(source: &Arc<Source>, line: usize, why: &str) -> Problem {
    let earlier = source.text.split_inclusive('\n');
    let start = earlier.take(line.saturating_sub(1)).map(str::len).sum();
    Problem::new(format!("cannot read `{}`: {why}", source.name)).at(&source.at(start..start))
}
