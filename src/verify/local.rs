//! Tests a VHD: first powered off, and then as a throw-away copy under QEMU.

use super::Outcome;
use super::join::Join;
use super::outcome::Machine;
use super::script::Script;
use crate::build::inspect;
use crate::builder::guest::Guest;
use crate::host::process::Program;
use crate::host::{cancel, digest};
use crate::image::disk;
use crate::image::record::Record;
use crate::plan::Plan;
use crate::report::progress::Progress;
use anyhow::{Result, ensure};
use serde_json::Value;
use std::path::Path;

pub fn test(
    vhd: &Path,
    record: &Record,
    plan: &Plan,
    script: &Script,
    mut join: Option<Join>,
) -> Result<Outcome> {
    let (mut outcome, progress) = (Outcome::new(record), Progress::new(&record.target));
    outcome.attempt("disk", |_| {
        let recorded = record
            .outputs
            .get(&record.disk_name())
            .map(|output| &output.sha256);
        ensure!(
            recorded == Some(&digest::of_file(vhd)?),
            "its SHA-256 is not the one in build.json"
        );
        Ok(())
    });
    // Booting undoes generalisation, so only the disk at rest can show it.
    if inspect::applies_to(plan) {
        outcome.attempt("generalized", |_| {
            let faults = inspect::leftovers(&disk::open_root(vhd)?);
            ensure!(faults.is_empty(), "{}", faults.join("\n"));
            Ok(())
        });
    }
    progress.say("booting a copy");
    let added = join
        .as_ref()
        .map(Join::cloud_config)
        .transpose()?
        .unwrap_or_default();
    if let Some(guest) = outcome.attempt("boot", |outcome| boot(vhd, record, added, outcome)) {
        progress.say("running the checks");
        outcome.attempt("checks", |outcome| {
            let said = as_root(&guest, "run the checks", "bash", &script.text).output()?;
            outcome.add(script.judge(&String::from_utf8_lossy(
                &[said.stdout, said.stderr].concat(),
            )));
            Ok(())
        });
        if let Some(join) = &mut join {
            join.run(&guest, &mut outcome, &progress);
        }
    }
    cancel::check()?;
    Ok(outcome)
}

fn boot(vhd: &Path, record: &Record, added: Value, outcome: &mut Outcome) -> Result<Guest> {
    let guest = Guest::boot(vhd, &record.image, |cloud_config| {
        for (key, value) in added.as_object().into_iter().flatten() {
            cloud_config[key] = value.clone();
        }
    })?;
    let commands = "timeout 600 systemctl is-system-running --wait >/dev/null; cat /etc/machine-id /etc/ssh/ssh_host_*_key.pub";
    let said = as_root(&guest, "identify the machine", "sh", commands).read()?;
    let mut lines = said.lines();
    outcome.machine = Some(Machine {
        id: lines.next().unwrap_or_default().to_owned(),
        host_keys: lines
            .map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" "))
            .collect(),
    });
    Ok(guest)
}

/// The commands travel on stdin, since they may hold a token.
pub(super) fn as_root(guest: &Guest, purpose: &str, shell: &str, commands: &str) -> Program {
    let options = [
        "-T",
        "-o",
        "ServerAliveInterval=30",
        "-o",
        "ServerAliveCountMax=10",
    ];
    let commands = format!("{commands}\n");
    guest
        .ssh(purpose, &options, &format!("sudo {shell}"))
        .with(|ssh| ssh.stdin_bytes(commands))
}
