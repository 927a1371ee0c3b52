//! One of the two machines: its record, its files on the host, and the commands that run in it.

use super::source::Image;
use super::{host_state, store, systemctl};
use crate::host::cancel;
use crate::host::deadline::Deadline;
use crate::host::process::{Program, last_lines};
use crate::image::root::Label;
use crate::packer::bundle::Bundle;
use crate::packer::journal::Journal;
use crate::workspace::content::Content;
use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const NAMES: [&str; 2] = ["kube1", "kube2"];
pub const ROOTS: &str = "/var/lib/machines";
pub const SETTINGS: &str = "/etc/systemd/nspawn";
const POLL: Duration = Duration::from_millis(500);
const LONGEST_QUESTION: Duration = Duration::from_secs(120);

/// Its record is written before any other file of it, and removed after them.
#[derive(Deserialize, Serialize)]
pub struct Side {
    pub format: u32,
    pub name: String,
    pub node: String,
    pub image: Image,
    pub label: Label,
    /// The node config, which holds no secret.
    pub config: Value,
}

#[derive(Clone, Copy)]
pub enum Health {
    /// It may still lack what its cluster brings.
    Usual,
    Full,
}

/// What a side of that name adds to the host, outside our own folder.
pub fn places(name: &str) -> [PathBuf; 3] {
    [
        format!("{ROOTS}/{name}"),
        format!("{SETTINGS}/{name}.nspawn"),
        format!("/etc/systemd/system/systemd-nspawn@{name}.service.d/vhd.conf"),
    ]
    .map(PathBuf::from)
}

impl Side {
    pub fn read(name: &str) -> Result<Option<Self>> {
        store::read(&format!("{name}.json"))
    }

    pub fn active() -> Result<Option<Self>> {
        let Some(name) = store::active() else {
            return Ok(None);
        };
        let lost = || {
            format!(
                "`{}` has lost the record of {name}; run `vhd machine reset`",
                store::FOLDER
            )
        };
        Ok(Some(Self::read(&name)?.with_context(lost)?))
    }

    pub fn other_name(&self) -> &'static str {
        NAMES[usize::from(self.name == NAMES[0])]
    }

    pub fn root(&self) -> PathBuf {
        Path::new(ROOTS).join(&self.name)
    }

    fn unit(&self) -> String {
        format!("systemd-nspawn@{}.service", self.name)
    }

    pub fn claim(&self) -> Result<()> {
        store::write_json(&format!("{}.json", self.name), self)
    }

    /// Gives the unpacked root its config, and the host all that starts it.
    pub fn configure(&self) -> Result<()> {
        let files = [
            (
                self.label.config.clone(),
                0o600,
                Content::new(self.config.to_string()),
            ),
            (
                "/etc/hostname".to_owned(),
                0o644,
                Content::new(format!("{}\n", self.node)),
            ),
        ];
        let archive = Bundle::of(files.into_iter()).to_tar_gz()?;
        self.extract("write the node config", archive)?;

        let [_, nspawn, service] = places(&self.name);
        // A stub's address means nothing in a pod.
        let resolver = match Path::new("/run/systemd/resolve/resolv.conf").exists() {
            true => "replace-uplink",
            false => "replace-host",
        };
        let own = &self.label.machine;
        let usual = format!("[Exec]\nLinkJournal=no\nResolvConf={resolver}\n");
        store::write(&nspawn, &format!("{usual}\n{}", own.nspawn))?;
        let usual = format!(
            "[Unit]\nConflicts=systemd-nspawn@{}.service\nStartLimitIntervalSec=0\n\n\
             [Service]\nRestart=on-failure\nRestartSec=10\n{}",
            self.other_name(),
            host_state::commands_before(&self.name, &self.label)?
        );
        store::write(&service, &format!("{usual}\n{}", own.service))?;
        systemctl("reload systemd", &["daemon-reload"]).run()?;
        let ask = ["show", "--value", "--property=LoadState", &self.unit()];
        let state = systemctl("see the machine's unit", &ask).read()?;
        ensure!(
            state.trim() == "loaded",
            "systemd refuses {} ({}); correct the root's `machine.service`",
            self.unit(),
            state.trim()
        );
        Ok(())
    }

    /// Under chroot, so that no link of the root leads to the host's files.
    fn in_root(&self, purpose: &str, command: &[&str]) -> Program {
        let root = self.root().to_string_lossy().into_owned();
        let chroot = Program::new(purpose, "chroot", [&[&*root], command].concat());
        chroot.with(|it| it.full_env([("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")]))
    }

    fn extract(&self, purpose: &str, archive: Vec<u8>) -> Result<()> {
        let tar = self.in_root(
            purpose,
            &["tar", "--extract", "--gzip", "--touch", "--numeric-owner"],
        );
        tar.with(|tar| tar.stdin_bytes(archive)).run()
    }

    /// The keys pass through memory alone.
    pub fn take_identity(&self, old: &Self) -> Result<()> {
        let paths = self.label.machine.keep.iter();
        let paths = Vec::from_iter(paths.map(|path| path.trim_start_matches('/')));
        if paths.is_empty() {
            return Ok(());
        }
        let pack = [
            "tar",
            "--create",
            "--gzip",
            "--numeric-owner",
            "--ignore-failed-read",
            "--",
        ];
        let packed = old
            .in_root("read the node's identity", &[&pack, &*paths].concat())
            .output()?;
        let said = last_lines(&packed.stderr, 5);
        ensure!(
            packed.status.success(),
            "cannot read the node's identity in {}:\n{said}",
            old.name
        );
        self.extract("write the node's identity", packed.stdout)
    }

    /// Runs `command` in the root, which must not be booted, on the host's network.
    pub fn run_unbooted(&self, purpose: &str, command: &str, input: &str) -> Result<String> {
        if command.trim().is_empty() {
            return Ok(String::new());
        }
        let root = format!("--directory={}", self.root().display());
        let options = "--quiet --pipe --register=no --settings=no --resolv-conf=off --timezone=off \
                       --link-journal=no --capability=CAP_NET_ADMIN";
        let args = options.split(' ').chain([&*root, "/bin/sh", "-c", command]);
        let nspawn = Program::new(purpose, "systemd-nspawn", args).despite_cancel();
        nspawn.with(|it| it.stdin_bytes(input)).read()
    }

    pub fn stop(&self) -> Result<()> {
        systemctl("stop the machine", &["stop", &self.unit()]).run()
    }

    pub fn is_running(&self) -> Result<bool> {
        let asked = systemctl("see the machine", &["--quiet", "is-active", &self.unit()]);
        Ok(asked.output()?.status.success())
    }

    /// A unit that has failed may have nothing to do with the node, so `degraded` will do.
    pub fn boot(&self, deadline: &Deadline) -> Result<()> {
        systemctl("start the machine", &["start", &self.unit()]).run()?;
        self.wait_until(deadline, || {
            let (_, state) = self.ask("systemctl is-system-running --wait", deadline)?;
            let has_booted = matches!(state.trim(), "running" | "degraded");
            Ok((!has_booted).then_some(state))
        })
    }

    pub fn provision(&self, command: &str, deadline: &Deadline, journal: &Journal) -> Result<()> {
        let (has_succeeded, said) = self.ask(command, deadline)?;
        journal.log(&said);
        let result: Value = serde_json::from_str(&said).unwrap_or_default();
        match result["Error"].as_str() {
            _ if has_succeeded => Ok(()),
            Some(error) => bail!("provisioning failed: {error}"),
            None => bail!("provisioning failed:\n{}", last_lines(said.as_bytes(), 10)),
        }
    }

    /// Why it does not work as a node, if it does not.
    pub fn ailment(&self) -> Result<Option<String>> {
        if !self.is_running()? {
            return Ok(Some(format!("{} is not running", self.name)));
        }
        let deadline = Deadline::after(LONGEST_QUESTION, "the machine's answer");
        let asked = self.ailment_by(Health::Usual, &deadline);
        Ok(asked.unwrap_or_else(|error| Some(error.to_string())))
    }

    /// The most that it has now, and so what a side in its place must have too.
    pub fn health_to_match(&self) -> Health {
        let deadline = Deadline::after(LONGEST_QUESTION, "the machine's answer");
        match self.ailment_by(Health::Full, &deadline) {
            Ok(None) => Health::Full,
            _ => Health::Usual,
        }
    }

    fn ailment_by(&self, health: Health, deadline: &Deadline) -> Result<Option<String>> {
        let demand = match health {
            Health::Usual => "",
            Health::Full => "export NODE_MUST_BE_READY=yes\n",
        };
        let command = format!("{demand}{}", self.label.machine.health);
        let (is_healthy, said) = self.ask(&command, deadline)?;
        Ok((!is_healthy).then(|| last_lines(said.as_bytes(), 5)))
    }

    pub fn await_health(&self, health: Health, deadline: &Deadline) -> Result<()> {
        self.wait_until(deadline, || self.ailment_by(health, deadline))
    }

    /// Until `obstacle` names none.
    fn wait_until(
        &self,
        deadline: &Deadline,
        obstacle: impl Fn() -> Result<Option<String>>,
    ) -> Result<()> {
        let mut last = None;
        loop {
            match (obstacle(), &last) {
                (Ok(None), _) => return Ok(()),
                (Ok(why), _) => last = why,
                (Err(error), Some(why)) if !cancel::requested() => bail!("{error}: {why}"),
                (Err(error), _) => return Err(error),
            }
            ensure!(self.is_running()?, "{} has stopped", self.name);
            if let (Err(late), Some(why)) = (deadline.check(), &last) {
                bail!("{late}: {why}");
            }
            std::thread::sleep(POLL);
        }
    }

    /// Whether `commands` succeed in the machine, and what they print. They travel on stdin, since
    /// they may hold a token.
    fn ask(&self, commands: &str, deadline: &Deadline) -> Result<(bool, String)> {
        let args = [
            "--machine",
            &self.name,
            "--quiet",
            "--pipe",
            "--wait",
            "--collect",
            "/bin/sh",
        ];
        let shell = Program::new("run a command in the machine", "systemd-run", args);
        let mut said = String::new();
        let status = shell
            .with(|shell| shell.stdin_bytes(format!("{commands}\n")))
            .stream(|line| said.extend([line, "\n"]), || deadline.check())?;
        Ok((status.success(), said))
    }

    /// The side is about to be removed, and with it all that tells why it failed.
    pub fn keep_logs(&self, journal: &Journal) {
        let inside = format!("--directory={}/var/log/journal", self.root().display());
        let outside = format!("--unit={}", self.unit());
        for (which, lines) in [(&outside, "--lines=50"), (&inside, "--lines=500")] {
            let read = Program::new("read a journal", "journalctl", [which, lines, "--no-pager"]);
            let text = read
                .despite_cancel()
                .read()
                .unwrap_or_else(|error| error.to_string());
            journal.log(format!("journalctl {which}:\n{text}"));
        }
    }
}
