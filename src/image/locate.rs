//! Finds the build that a path on the command line means.

use super::record::{FILE_NAME, Record};
use crate::report::Problem;
use anyhow::Result;
use std::path::{Path, PathBuf};

/// `path` is a build's folder, a file in it, or a folder that holds just one build.
pub fn build(path: &Path) -> Result<(PathBuf, Record)> {
    let path = fs_err::canonicalize(path).map_err(|error| Problem::new(error.to_string()))?;
    let folder = match path.parent() {
        Some(parent) if path.is_file() => parent.to_owned(),
        _ if path.join(FILE_NAME).is_file() => path,
        _ => only_build_in(&path)?,
    };
    let record = Record::read(&folder.join(FILE_NAME))?;
    Ok((folder, record))
}

fn only_build_in(folder: &Path) -> Result<PathBuf> {
    let entries = fs_err::read_dir(folder)?
        .flatten()
        .map(|entry| entry.path());
    let mut builds: Vec<PathBuf> = entries.filter(|it| it.join(FILE_NAME).is_file()).collect();
    if builds.len() == 1 {
        return Ok(builds.remove(0));
    }
    let message = format!("`{}` holds {} builds", folder.display(), builds.len());
    Err(Problem::new(message)
        .help("name one, as `out/<target>/<version>`")
        .into())
}
