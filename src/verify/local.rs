//! Tests a disk: first powered off, and then as a throw-away copy under QEMU.

use super::join::{self, Join};
use super::outcome::Machine;
use super::script::{Script, parse_line};
use super::{Check, Joining, Outcome};
use crate::builder::local::guest::{self, Booting, Guest};
use crate::builder::local::{inspect, needs};
use crate::builder::{cache, requirements};
use crate::host::deadline::Deadline;
use crate::host::{cancel, process::Child};
use crate::image::artifact::Artifact;
use crate::image::{disk, qcow2};
use crate::node::hotfix::Hotfix;
use crate::plan::Plan;
use crate::report::progress::Progress;
use crate::workspace::settings::DiskFormat;
use anyhow::{Result, ensure};
use std::path::Path;
use std::time::Instant;

pub fn test(
    artifact: &Artifact,
    plan: &Plan,
    script: &Script,
    joining: Option<Joining>,
    on_node: Option<&Script>,
) -> Result<Outcome> {
    let record = &artifact.record;
    let disk = artifact.disk()?;
    let hotfix = joining.as_ref().filter(|joining| joining.hotfix);
    let hotfix = hotfix.map(|_| Hotfix::between(record, plan)).transpose()?;
    let mut lacks = needs::for_virtual_machine(record.image.arch);
    lacks.extend(joining.iter().flat_map(|_| join::lacks()));
    if qcow2::is_one(disk) {
        lacks.extend(needs::packages(needs::QEMU_IMG));
    }
    requirements::require("this test", &lacks)?;
    cancel::watch()?;
    let prepare = |joining: Joining| Join::prepare(record, plan, joining, hotfix.as_ref());
    let mut join = joining.map(prepare).transpose()?;

    let (mut outcome, progress) = (Outcome::new(record), Progress::new(&record.target));
    progress.say("booting a copy");
    let at_first = join.as_ref().filter(|it| !it.provisioner.joins_at_boot);
    let custom_data = at_first.map(|join| &*join.provisioning.custom_data);
    let (began, booting) = (
        Instant::now(),
        boot(artifact, custom_data, &mut outcome, &progress),
    );
    // The host does its part while the guest boots.
    check_digest(artifact, &mut outcome);
    check_generalized(disk, plan, &mut outcome);
    let admitted = join.as_mut().map_or(Ok(()), Join::admit_nodes);
    let guest = booting.and_then(|it| identify(it.finish()?, &mut outcome));
    outcome.add_attempt("boot", began, guest.as_ref().err());
    if let Ok(guest) = guest {
        progress.say("running the checks");
        outcome.attempt("checks", |outcome| run_checks(&guest, script, outcome));
        if let Some(join) = &mut join
            && let Some((node, _tunnel)) = outcome.attempt("cluster", |outcome| {
                admitted.and_then(|()| start_node(join, guest, artifact, outcome, &progress))
            })
            && join.run(&node, &mut outcome, &progress).is_some()
            && let Some(script) = on_node
        {
            outcome.attempt("node-checks", |outcome| run_checks(&node, script, outcome));
        }
    }
    cancel::check()?;
    Ok(outcome)
}

/// False if the image has changed since it was built.
pub(super) fn check_digest(artifact: &Artifact, outcome: &mut Outcome) -> bool {
    if artifact.record.quick && artifact.format() != DiskFormat::Oci {
        outcome.add([Check::skipped("disk", "a quick build records no digest")]);
        return true;
    }
    outcome
        .attempt("disk", |_| artifact.verify_disk())
        .is_some()
}

/// Booting undoes generalisation, so only the disk at rest can show it.
pub(super) fn check_generalized(disk: &Path, plan: &Plan, outcome: &mut Outcome) {
    if inspect::applies_to(plan) {
        outcome.attempt("generalized", |_| require_generalized(disk, plan));
    }
}

fn require_generalized(path: &Path, plan: &Plan) -> Result<()> {
    let scratch = qcow2::is_one(path).then(guest::scratch).transpose()?;
    let mut readable = path.to_owned();
    if let Some(scratch) = &scratch {
        readable = scratch.path().join("raw");
        qcow2::copy_raw(path, &readable)?;
    }
    let faults = inspect::leftovers(&disk::open_root(&readable)?, plan);
    ensure!(faults.is_empty(), "{}", faults.join("\n"));
    Ok(())
}

fn boot(
    artifact: &Artifact,
    custom_data: Option<&str>,
    outcome: &mut Outcome,
    progress: &Progress,
) -> Result<Booting> {
    let log = cache::new_console_log(&artifact.record.target)?;
    progress.say(format!("its console is in {}", log.display()));
    outcome.console_logs.push(log.clone());
    Guest::start(
        artifact.disk()?,
        &artifact.record.image,
        custom_data,
        Some(&log),
    )
}

/// The machine that is to join, with its way to the cluster.
fn start_node(
    join: &mut Join,
    checked: Guest,
    artifact: &Artifact,
    outcome: &mut Outcome,
    progress: &Progress,
) -> Result<(Guest, Child)> {
    let tunnel = join.open_cluster(&checked)?;
    if !join.provisioner.joins_at_boot {
        return Ok((checked, tunnel));
    }
    drop((tunnel, checked));
    progress.say("booting another copy, with the custom data");
    let custom_data = Some(&*join.provisioning.custom_data);
    let node = boot(artifact, custom_data, outcome, progress)?.finish()?;
    let tunnel = join.tunnel(&node)?;
    Ok((node, tunnel))
}

pub(super) fn run_checks(guest: &Guest, script: &Script, outcome: &mut Outcome) -> Result<()> {
    let (mut said, deadline) = (String::new(), Deadline::new("the checks"));
    let on_line = |line: &str| {
        parse_line(line).inspect(|check| outcome.show(check));
        said.extend([line, "\n"]);
    };
    let checks = guest.as_root("run the checks", "bash", &script.text);
    checks.stream(on_line, || deadline.check())?;
    let mut checks = script.judge(&said);
    let ending = checks.pop();
    outcome.add_shown(checks);
    outcome.add(ending);
    Ok(())
}

pub(super) fn identify(guest: Guest, outcome: &mut Outcome) -> Result<Guest> {
    let commands = "timeout 600 systemctl is-system-running --wait >/dev/null; cat /etc/machine-id /etc/ssh/ssh_host_*_key.pub";
    let said = guest
        .as_root("identify the machine", "sh", commands)
        .read()?;
    let mut lines = said.lines();
    outcome.machine = Some(Machine {
        id: lines.next().unwrap_or_default().to_owned(),
        host_keys: lines
            .map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" "))
            .collect(),
    });
    Ok(guest)
}
