//! The kernel settings that a side needs of its host, and what the host was like without them.

use super::store;
use crate::host::process::Program;
use crate::image::root::{FORMAT, Label};
use crate::workspace::values::glob;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

const FILE: &str = "host.json";
/// The host's own values, for systemd-sysctl.
const SYSCTLS: &str = "host.conf";
const APPLY: &str = "/lib/systemd/systemd-sysctl";

/// Each part is noted before it is changed.
#[derive(Deserialize, Serialize)]
pub struct Before {
    format: u32,
    missing_folders: BTreeSet<PathBuf>,
    missing_modules: BTreeSet<String>,
    /// By their paths below /proc/sys.
    sysctls: BTreeMap<String, String>,
    /// What the root's `survey` printed. Until then no machine has run.
    pub survey: Option<String>,
}

impl Before {
    pub fn read() -> Result<Self> {
        Ok(store::read(FILE)?.unwrap_or(Self {
            format: FORMAT,
            missing_folders: BTreeSet::new(),
            missing_modules: BTreeSet::new(),
            sysctls: BTreeMap::new(),
            survey: None,
        }))
    }

    pub fn write(&self) -> Result<()> {
        store::write_json(FILE, self)?;
        let lines = self
            .sysctls
            .iter()
            .map(|(path, value)| format!("-{path} = {value}\n"));
        store::write(&store::path(SYSCTLS), &String::from_iter(lines))
    }

    /// Adds what a side with `label` will change, and makes `folders`.
    pub fn note(label: &Label, folders: &[&str]) -> Result<()> {
        let mut before = Self::read()?;
        let missing = folders.iter().map(PathBuf::from).filter(|it| !it.exists());
        before.missing_folders.extend(missing);
        let is_loaded = |name: &&String| {
            Path::new("/sys/module")
                .join(name.replace('-', "_"))
                .exists()
        };
        before
            .missing_modules
            .extend(label.modules.iter().filter(|it| !is_loaded(it)).cloned());
        let keys = label.sysctls.iter().filter_map(|line| path_of(line));
        let keys = keys.map(|key| glob(&key)).collect::<Result<Vec<_>, _>>()?;
        for entry in WalkDir::new("/proc/sys").into_iter().flatten() {
            let path = entry.path().strip_prefix("/proc/sys")?.to_string_lossy();
            if keys.iter().any(|key| key.is_match(&*path))
                && let Ok(value) = fs_err::read_to_string(entry.path())
            {
                before
                    .sysctls
                    .entry(path.into_owned())
                    .or_insert(value.trim().to_owned());
            }
        }
        before.write()?;
        Ok(folders.iter().try_for_each(fs_err::create_dir_all)?)
    }

    /// A module or a folder that is in use stays.
    pub fn restore(&self) -> Result<()> {
        // Twice, since a change of `ip_forward` resets other settings.
        for _ in (0..2).filter(|_| store::path(SYSCTLS).exists()) {
            let apply = Program::new(
                "restore the kernel's settings",
                APPLY,
                [store::path(SYSCTLS)],
            );
            apply.despite_cancel().run()?;
        }
        for module in &self.missing_modules {
            let unload = Program::new("unload a module", "modprobe", ["--remove", "--", module]);
            unload.despite_cancel().output()?;
        }
        self.missing_folders
            .iter()
            .for_each(|it| drop(fs_err::remove_dir(it)));
        Ok(())
    }
}

/// Lines for the unit of `side`. The host's own values come first, to undo what only the other side set.
pub fn commands_before(side: &str, label: &Label) -> Result<String> {
    let own = store::path(&format!("{side}.conf"));
    store::write(&own, &(label.sysctls.join("\n") + "\n"))?;
    let modules = label
        .modules
        .iter()
        .map(|name| format!("ExecStartPre=modprobe -- {name}\n"));
    let apply = format!(
        "ExecStartPre={APPLY} {} {}\n",
        store::path(SYSCTLS).display(),
        own.display()
    );
    Ok(modules.chain([apply]).collect())
}

/// The path that a line of sysctl.d sets. If its first separator is a dot, dots and slashes trade places.
fn path_of(line: &str) -> Option<String> {
    let key = line.split_once('=')?.0.trim().trim_start_matches('-');
    let is_dotted = key.chars().find(|c| "./".contains(*c)) == Some('.');
    let path = key.chars().map(|c| match c {
        '.' if is_dotted => '/',
        '/' if is_dotted => '.',
        other => other,
    });
    Some(String::from_iter(path).trim_start_matches('/').to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_key_is_read_in_each_form_that_sysctl_d_has() {
        for (line, path) in [
            ("net.ipv4.ip_forward = 1", Some("net/ipv4/ip_forward")),
            (
                "-net.ipv4.conf.*.rp_filter=0",
                Some("net/ipv4/conf/*/rp_filter"),
            ),
            (
                "net.ipv4.conf.enp3s0/200.forwarding=1",
                Some("net/ipv4/conf/enp3s0.200/forwarding"),
            ),
            (
                "/net/ipv4/conf/enp3s0.200/forwarding=1",
                Some("net/ipv4/conf/enp3s0.200/forwarding"),
            ),
            ("-net.ipv4.conf.all.rp_filter", None),
        ] {
            assert_eq!(super::path_of(line).as_deref(), path);
        }
    }
}
