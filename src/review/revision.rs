//! A workspace as it was at a git revision.

use crate::host::process::Program;
use crate::report::Problem;
use crate::workspace::{MANIFEST, Workspace};
use anyhow::Result;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// A copy of the files, which is removed when dropped.
pub struct Checkout {
    root: PathBuf,
    _folder: TempDir,
}

impl Checkout {
    /// `root` is the workspace's folder today. Its index and files are not touched.
    pub fn of(root: &Path, revision: &str) -> Result<Self> {
        let git = |args: &[&str]| {
            Program::new(format!("read revision `{revision}`"), "git", args)
                .with(|git| git.dir(root))
        };
        let below_top = git(&["rev-parse", "--show-prefix"])
            .read()
            .map_err(|error| {
                Problem::new(format!("{error:#}"))
                    .help("a revision needs a workspace in a git repository")
            })?;
        let commit = format!("{revision}^{{commit}}");
        let commit = git(&["rev-parse", "--verify", "--end-of-options", &commit]).read();
        let commit = commit.map_err(|_| {
            Problem::new(format!("git knows no revision `{revision}`"))
                .help("a shallow clone may lack it: fetch it, or check out with `fetchDepth: 0`")
        })?;

        let folder = tempfile::Builder::new().prefix("vhd-revision-").tempdir()?;
        let (index, top) = (folder.path().join("index"), folder.path().join("files"));
        // Unlike `git archive`, this gives the files that a checkout would.
        git(&["read-tree", commit.trim()])
            .env("GIT_INDEX_FILE", &index)
            .run()?;
        let mut prefix = OsString::from("--prefix=");
        prefix.push(top.join(""));
        let args = ["checkout-index".into(), "--all".into(), prefix];
        Program::new(format!("check out `{revision}`"), "git", args)
            .with(|git| git.dir(root))
            .env("GIT_INDEX_FILE", &index)
            .run()?;
        Ok(Self {
            root: top.join(below_top.trim_end_matches('\n')),
            _folder: folder,
        })
    }

    pub fn workspace(&self) -> Result<Workspace> {
        if !self.root.join(MANIFEST).is_file() {
            return Err(Problem::new(format!("it has no `{MANIFEST}`")).into());
        }
        Workspace::open(&self.root)
    }
}
