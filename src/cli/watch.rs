//! `vhd build --watch`. Each round is a process of its own, and so is just what a typed command would be.

use crate::host::{self, cancel, process::Program};
use crate::report::{self, Problem};
use anyhow::Result;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use walkdir::{DirEntry, WalkDir};

const ROUND: &str = "VHD_WATCH_ROUND";
const POLL: Duration = Duration::from_millis(150);

/// The time of each file's last change, which a new mode or a rename over it moves too.
type Snapshot = BTreeMap<PathBuf, (i64, i64)>;

pub fn is_round() -> bool {
    host::variable(ROUND).is_some()
}

/// `others` are files that may lie outside the workspace `root`.
pub fn run(root: &Path, out: &Path, others: &[PathBuf]) -> Result<()> {
    if !root.join(crate::workspace::MANIFEST).is_file() {
        return Err(Problem::new("there is no workspace here to watch")
            .help("`vhd init` starts one")
            .into());
    }
    let (ignored, program) = (
        [out.to_owned(), root.join("out"), host::cache_dir()?],
        std::env::current_exe()?,
    );
    let look = || snapshot(root, &ignored, others);
    cancel::watch()?;
    let mut built = look();
    while !cancel::requested() {
        let round = Program::new("build", &program, std::env::args_os().skip(1));
        let status = round.env(ROUND, "yes").accompany()?;
        let verdict = if status.success() { "built" } else { "failed" };
        if !cancel::requested() {
            report::note(format!(
                "{verdict}; watching {} for a change",
                root.display()
            ));
        }
        built = await_change(&built, look);
    }
    Ok(())
}

/// An editor may save in several steps, so it waits until the files are still.
fn await_change(built: &Snapshot, look: impl Fn() -> Snapshot) -> Snapshot {
    let mut last = built.clone();
    loop {
        let began = Instant::now();
        let now = look();
        if cancel::requested() || (now != *built && now == last) {
            return now;
        }
        last = now;
        // A large workspace gets at most a tenth of a core.
        std::thread::sleep(POLL.max(began.elapsed() * 9));
    }
}

fn snapshot(root: &Path, ignored: &[PathBuf], others: &[PathBuf]) -> Snapshot {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let ignored = Vec::from_iter(ignored.iter().filter_map(|path| identity(path)));
    let is_input = |entry: &DirEntry| {
        let is_output = || {
            identity(entry.path()).is_some_and(|it| ignored.contains(&it))
                || entry.path().join("CACHEDIR.TAG").exists()
        };
        // Our own words may be going there.
        let is_log = entry.path().extension().is_some_and(|it| it == "log");
        !is_log
            && entry.file_name() != ".git"
            && !(entry.depth() > 0 && entry.file_type().is_dir() && is_output())
    };
    let entries = WalkDir::new(root)
        .follow_links(true)
        .into_iter()
        .filter_entry(is_input);
    let paths = entries
        .flatten()
        .map(DirEntry::into_path)
        .chain(others.iter().cloned());
    let changed_at = |path: PathBuf| {
        let found = path.metadata().ok().filter(|it| it.is_file())?;
        Some((path, (found.ctime(), found.ctime_nsec())))
    };
    paths.filter_map(changed_at).collect()
}
