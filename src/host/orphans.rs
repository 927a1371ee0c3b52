//! Finds and ends what still works in a scratch folder, after whatever started it has died.

use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Starts the name of each scratch folder.
pub const STAGING_PREFIX: &str = ".vhd-staging-";
/// Marks a program and all that it starts.
pub(super) const STARTED_IN: &str = "VHD_STARTED_IN";
/// A guest that has been killed still has its disk to flush.
const DEADLINE: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(5);

/// Kills the programs and containers of `folder`. True once they and their loop devices are gone.
pub fn stop(folder: &Path) -> bool {
    let started = Instant::now();
    while started.elapsed() < DEADLINE {
        let devices = loop_devices(folder);
        let processes = processes(folder, &devices);
        if devices.is_empty() && processes.is_empty() {
            return true;
        }
        // Each may have ended already.
        processes
            .into_iter()
            .for_each(|pid| _ = kill_process(pid, Signal::KILL));
        std::thread::sleep(POLL.max(started.elapsed() / 10));
    }
    false
}

/// Removes a scratch folder, unless its maker lives or it is another user's.
pub(super) fn clear(folder: &Path) {
    if let Some(_turn) = take_over(folder) {
        remove(folder);
    }
}

/// The folder's lock, which its maker holds for as long as it lives.
pub(super) fn take_over(folder: &Path) -> Option<std::fs::File> {
    let user = rustix::process::geteuid();
    let owner = folder.symlink_metadata().ok()?.uid();
    let file = std::fs::File::open(folder).ok()?;
    ((user.is_root() || user.as_raw() == owner) && file.try_lock().is_ok()).then_some(file)
}

pub(super) fn remove(folder: &Path) {
    stop(folder);
    if std::fs::remove_dir_all(folder).is_err() && folder.exists() {
        // A bootstrap without root leaves files of the user's subordinate ids.
        let args = ["--map-auto", "--map-root-user", "rm", "-rf"].map(Path::new);
        let removal = duct::cmd("unshare", args.into_iter().chain([folder]));
        let _ = removal.stdin_null().stdout_null().stderr_null().run();
    }
}

fn entries(folder: &str) -> impl Iterator<Item = PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}

/// Of a mount in another namespace the kernel may give only the end of the path.
fn loop_devices(folder: &Path) -> Vec<u64> {
    let mut names = folder.iter().rev().filter_map(OsStr::to_str);
    let Some(name) = names.find(|name| name.starts_with(STAGING_PREFIX)) else {
        return Vec::new();
    };
    let number = |device: PathBuf| {
        let file = std::fs::read(device.join("loop/backing_file")).ok()?;
        let numbers = std::fs::read_to_string(device.join("dev")).ok()?;
        let (major, minor) = numbers.trim().split_once(':')?;
        let number = rustix::fs::makedev(major.parse().ok()?, minor.parse().ok()?);
        (String::from_utf8_lossy(&file).contains(name)).then_some(number as _)
    };
    entries("/sys/block").filter_map(number).collect()
}

/// A container's processes do not inherit the mark, but have their root on its disk.
fn processes(folder: &Path, devices: &[u64]) -> Vec<Pid> {
    let mark = format!("{STARTED_IN}={}", folder.display());
    let own = |process: PathBuf| {
        let pid = Pid::from_raw(process.file_name()?.to_str()?.parse().ok()?)?;
        let variables = std::fs::read(process.join("environ")).ok()?;
        let mut variables = variables.split(|&byte| byte == 0);
        let is_inside = || {
            let root = process.join("root").metadata();
            root.is_ok_and(|root| devices.contains(&root.dev()))
        };
        let is_marked = variables.any(|pair| pair.starts_with(mark.as_bytes()));
        (is_marked || (!devices.is_empty() && is_inside())).then_some(pid)
    };
    entries("/proc").filter_map(own).collect()
}
