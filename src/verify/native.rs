//! Tests an image at native speed, as a throw-away copy under systemd-nspawn, without its kernel.

use super::local::{check_digest, check_generalized, identify, run_checks};
use super::{Check, Outcome, script::Script};
use crate::builder::local::{self, DISK, guest, needs};
use crate::builder::requirements;
use crate::host::cancel;
use crate::image::artifact::Artifact;
use crate::plan::Plan;
use crate::plan::matrix::Matrix;
use crate::report::{Problem, progress::Progress};
use crate::workspace::{node::CustomData, settings::Platform};
use anyhow::Result;

pub fn test(matrix: &Matrix<'_>, artifact: &Artifact, plan: &Plan) -> Result<Outcome> {
    let (record, mut disk) = (&artifact.record, artifact.disk()?.to_owned());
    let is_root = record.platform == Platform::Container;
    if plan.settings.node.custom_data == CustomData::Ignition {
        let problem = Problem::new(format!(
            "`{}` boots only with its own kernel",
            record.target
        ));
        return Err(problem.help("leave out `--native`").into());
    }
    let needs = if is_root {
        needs::for_root
    } else {
        needs::for_container
    };
    requirements::require("a test at native speed", &needs(record.image.arch))?;
    let (script, skipped) = Script::native(matrix, record, plan)?;
    cancel::watch()?;
    let (mut outcome, progress) = (Outcome::new(record), Progress::new(&record.target));
    let scratch = guest::scratch()?;
    let is_intact = check_digest(artifact, &mut outcome);
    if is_root {
        if !is_intact {
            return Ok(cancel::check().map(|()| outcome)?);
        }
        let layout = std::mem::replace(&mut disk, scratch.path().join(DISK));
        local::root::to_disk(&layout, &disk)?;
    } else {
        outcome.add([Check::skipped(
            "first-boot",
            "a container runs no boot loader, kernel or cloud-init",
        )]);
    }
    check_generalized(&disk, plan, &mut outcome);
    progress.say("booting a copy");
    let boot = || local::boot_container(&disk, &record.image);
    if let Some(guest) = outcome.attempt("boot", |outcome| identify(boot()?, outcome)) {
        progress.say("running the checks");
        outcome.attempt("checks", |outcome| run_checks(&guest, &script, outcome));
    }
    outcome.add(skipped);
    cancel::check()?;
    Ok(outcome)
}
