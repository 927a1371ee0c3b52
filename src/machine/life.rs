//! Starts, upgrades and resets the machine of this host.

use super::host_check;
use super::host_state::Before;
use super::order::Order;
use super::side::{self, Health, Side};
use super::source::SCRATCH;
use super::status::{Status, drift};
use super::store::{self, Turn};
use crate::host::deadline::Deadline;
use crate::host::{cancel, files};
use crate::packer::journal::{Journal, timing};
use crate::report::{self, Problem};
use anyhow::{Result, anyhow};
use std::path::Path;
use std::time::Instant;

/// kubelet gives these to a Node only as it creates it.
const SET_AT_JOINING: [&str; 2] = ["node.labels", "node.taints"];

/// Safe to repeat. If it fails, the host is left as it was, but for the log.
pub fn start(order: &Order) -> Result<Status> {
    let turn = Turn::take()?;
    if let Some(active) = Side::active()? {
        if !drift(&active, Some(&order.root), Some(&order.config)).is_empty() {
            let problem =
                Problem::new("this host has a machine already, with another image or config");
            return Err(problem.help("`vhd machine upgrade` replaces it").into());
        }
        turn.settle(&[])?;
        active.await_health(
            Health::Usual,
            &Deadline::after(order.timeout, "a healthy node"),
        )?;
        return Ok(Status::of(&active, None));
    }
    let (side, command) = (order.first_side(side::NAMES[0])?, order.command_to_join()?);
    // What a start that was cut short has left.
    undo(&turn)?;
    host_check::require_room_for(&side, order, false)?;
    let journal = open_journal(&side)?;
    let attempt = || {
        turn.set_guard()?;
        prepare(&side, order, &journal)?;
        journal.task("survey the host", || {
            let survey = side.run_unbooted("survey the host", &side.label.machine.survey, "")?;
            let mut before = Before::read()?;
            before.survey = Some(survey);
            before.write()
        })?;
        bring_up(&side, &command, Health::Usual, order, &journal)?;
        turn.activate(&side.name)
    };
    if let Err(error) = attempt() {
        note_failure(&side, &error, &journal);
        let ending = match undo(&turn) {
            Ok(()) => "the host is as it was".to_owned(),
            Err(error) => format!("run `vhd machine reset`, since not all was undone: {error:#}"),
        };
        return Err(failure(&error, &ending));
    }
    Ok(finished(&side, &journal, None))
}

pub fn upgrade(order: &Order, is_forced: bool) -> Result<Status> {
    let turn = Turn::take()?;
    let Some(old) = Side::active()? else {
        let problem = Problem::new("this host has no machine to upgrade");
        return Err(problem.help("`vhd machine start` makes one").into());
    };
    let (new, command) = (order.side_after(&old)?, order.command_to_take_over()?);
    turn.set_guard()?;
    // An old side that no longer starts is one more reason to upgrade.
    if let Err(error) = turn.settle(&[]) {
        report::warning(&Problem::new(format!("{error:#}")));
    }
    let changes = drift(&old, Some(&order.root), Some(&order.config));
    if changes.is_empty() && !is_forced && old.ailment()?.is_none() {
        report::note("the machine has this image and config already");
        return Ok(Status::of(&old, None));
    }
    for key in SET_AT_JOINING
        .iter()
        .filter(|key| changes.iter().any(|it| it.name.starts_with(**key)))
    {
        let problem = Problem::new(format!(
            "the change to `{key}` does not reach a Node that exists"
        ));
        report::warning(&problem.help("make it with kubectl too"));
    }
    host_check::require_room_for(&new, order, true)?;
    let journal = open_journal(&new)?;
    let mut stopped_at = None;
    let mut attempt = || {
        prepare(&new, order, &journal)?;
        // What is unpacked is then on the disk before the node goes down.
        rustix::fs::sync();
        let health = old.health_to_match();
        let since = *stopped_at.insert(Instant::now());
        journal.task(&format!("stop {}", old.name), || old.stop())?;
        journal.task("carry the identity over", || new.take_identity(&old))?;
        bring_up(&new, &command, health, order, &journal)?;
        let down = timing("down", since).seconds;
        turn.activate(&new.name).map(|()| down)
    };
    match attempt() {
        Ok(down) => {
            let remove = || turn.settle(&[]);
            if let Err(error) = journal.task(&format!("remove {}", old.name), remove) {
                journal.warn(&format!("{} is still to be removed: {error:#}", old.name));
            }
            Ok(finished(&new, &journal, Some(down)))
        }
        Err(error) => {
            note_failure(&new, &error, &journal);
            Err(failure(
                &error,
                &fall_back(&turn, &old, stopped_at, order, &journal),
            ))
        }
    }
}

/// Says how it went.
fn fall_back(
    turn: &Turn,
    old: &Side,
    stopped_at: Option<Instant>,
    order: &Order,
    journal: &Journal,
) -> String {
    let name = &old.name;
    journal.say(format!("go back to {name}"));
    let deadline = Deadline::after(order.timeout, "a healthy node");
    let ending = match (turn.settle(&[]), stopped_at) {
        (Err(error), _) => format!("the way back to {name} failed too: {error:#}"),
        (Ok(()), None) => format!("{name} was never stopped"),
        (Ok(()), Some(_)) if cancel::requested() => format!("{name} is starting again"),
        (Ok(()), Some(since)) => match old.await_health(Health::Usual, &deadline) {
            Ok(()) => format!("{name} is back, after {} s", since.elapsed().as_secs()),
            Err(error) => format!("{name} was started again, but is not healthy: {error:#}"),
        },
    };
    journal.log(&ending);
    ending
}

/// Whether there was anything to remove.
pub fn reset() -> Result<bool> {
    let turn = Turn::take()?;
    let had_any = Path::new(store::FOLDER).exists();
    undo(&turn)?;
    store::remove_if_there(Path::new(store::LOG))?;
    files::sweep(Path::new(SCRATCH))?;
    Ok(had_any)
}

fn undo(turn: &Turn) -> Result<()> {
    if !Path::new(store::FOLDER).exists() {
        return Ok(());
    }
    let (before, last) = (Before::read()?, store::active());
    turn.deactivate()?;
    // A side that was never active may be half unpacked.
    let names = last.as_deref().into_iter().chain(side::NAMES);
    let side = names.filter_map(|name| Side::read(name).ok()?).next();
    if let (Some(side), Some(survey)) = (side, &before.survey) {
        let command = &side.label.machine.clean_up;
        if let Err(error) = side.run_unbooted("clean the host's network up", command, survey) {
            report::warning(
                &Problem::new(format!("{error:#}")).help("a reboot clears what is left"),
            );
        }
    }
    turn.settle(&["--remove-all"])?;
    before.restore()?;
    turn.remove_guard()?;
    Ok(fs_err::remove_dir_all(store::FOLDER)?)
}

/// All that can be done while another side runs.
fn prepare(side: &Side, order: &Order, journal: &Journal) -> Result<()> {
    let layout = journal.task("fetch the root", || order.root.fetch(&journal.progress))?;
    Before::note(&side.label, &[side::ROOTS, side::SETTINGS])?;
    side.claim()?;
    journal.task(&format!("unpack into {}", side.name), || {
        layout.unpack(&side.root())
    })?;
    journal.task("apply the node config", || side.configure())
}

fn bring_up(
    side: &Side,
    command: &str,
    health: Health,
    order: &Order,
    journal: &Journal,
) -> Result<()> {
    let deadline = Deadline::after(order.timeout, "a healthy node");
    journal.task(&format!("boot {}", side.name), || side.boot(&deadline))?;
    journal.task("provision", || side.provision(command, &deadline, journal))?;
    journal.task("wait for a healthy node", || {
        side.await_health(health, &deadline)
    })
}

fn open_journal(side: &Side) -> Result<Journal> {
    let journal = Journal::create(&side.node, store::touch(store::LOG)?)?;
    journal.log(format!(
        "{} is to run {}, {}",
        side.name, side.image.name, side.image.digest
    ));
    Ok(journal)
}

fn note_failure(side: &Side, error: &anyhow::Error, journal: &Journal) {
    journal.log(format!("{} failed: {error:#}", side.name));
    side.keep_logs(journal);
}

fn failure(error: &anyhow::Error, ending: &str) -> anyhow::Error {
    anyhow!("{error:#}\n{ending}; the log is in {}", store::LOG)
}

fn finished(side: &Side, journal: &Journal, down_seconds: Option<f64>) -> Status {
    Status {
        tasks: journal.tasks().clone(),
        down_seconds,
        ..Status::of(side, None)
    }
}
