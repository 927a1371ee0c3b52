//! Tests a root: first its files, and then a throw-away copy under systemd-nspawn.

use super::local::{identify, require_generalized, run_checks};
use super::{Outcome, script::Script};
use crate::builder::local::{self, DISK, guest, inspect, needs};
use crate::builder::requirements;
use crate::host::cancel;
use crate::image::artifact::Artifact;
use crate::plan::Plan;
use crate::report::progress::Progress;
use anyhow::Result;

pub fn test(artifact: &Artifact, plan: &Plan, script: &Script) -> Result<Outcome> {
    let (record, layout) = (&artifact.record, artifact.disk()?);
    requirements::require("this test", &needs::for_root(record.image.arch))?;
    cancel::watch()?;
    let (mut outcome, progress) = (Outcome::new(record), Progress::new(&record.target));
    let scratch = guest::scratch()?;
    let disk = scratch.path().join(DISK);
    let unpack = |_: &mut _| {
        artifact
            .verify_disk()
            .and_then(|_| local::root::to_disk(layout, &disk))
    };
    if outcome.attempt("disk", unpack).is_some() {
        if inspect::applies_to(plan) {
            outcome.attempt("generalized", |_| require_generalized(&disk, plan));
        }
        progress.say("booting a copy");
        let boot = || local::boot_copy(&disk, &record.image, Some(plan.builder));
        if let Some(guest) = outcome.attempt("boot", |outcome| identify(boot()?, outcome)) {
            progress.say("running the checks");
            outcome.attempt("checks", |outcome| run_checks(&guest, script, outcome));
        }
    }
    cancel::check()?;
    Ok(outcome)
}
