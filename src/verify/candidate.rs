//! Tests a candidate on Azure, and leaves the verdict on it.

use super::Outcome;
use super::script::Script;
use crate::azure::gallery;
use crate::azure::machine::Machine;
use crate::azure::site::Site;
use crate::azure::tags::Tags;
use crate::host::cancel;
use crate::image::record::{Candidate, Record};
use crate::report::progress::Progress;
use crate::workspace::azure::Azure;
use anyhow::Result;

/// `azure` has had its overrides.
pub fn test(
    candidate: &Candidate,
    record: &Record,
    azure: &Azure,
    script: &Script,
) -> Result<Outcome> {
    let site = Site::around(&candidate.id, &candidate.location, azure)?;
    gallery::require_candidate(&candidate.id)?;
    let tags = Tags::describing(&record.target, &record.image_version);
    let tags = tags.with_those_of(azure).temporary()?;

    let progress = Progress::new(&record.target);
    let mut outcome = Outcome::new(record);
    progress.say(format!(
        "booting {} in {}",
        candidate.id.version, site.location
    ));
    let boot = |_: &mut Outcome| Machine::boot(&site, &candidate.id, &record.image, azure, &tags);
    if let Some(machine) = outcome.attempt("boot", boot) {
        progress.say("running the checks");
        if let Some(output) = outcome.attempt("checks", |_| machine.run(&script.text)) {
            outcome.add(script.judge(&output));
        }
    }
    // A test that was cut short says nothing about the image.
    cancel::check()?;
    gallery::record_test(&candidate.id, outcome.passed)?;
    Ok(outcome)
}
