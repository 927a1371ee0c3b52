//! What `vhd test` tells a pipeline. GitHub has no page of its own for JUnit.

use crate::report::{markdown, pipeline};
use crate::verify::Outcome;
use anyhow::Result;

pub fn tell_pipeline(outcome: &Outcome) -> Result<()> {
    let count = outcome.checks.len();
    let passed = count - outcome.failures().count();
    let mut page = format!("{passed} of {count} checks passed.\n");
    for check in &outcome.skipped {
        page += &format!("\n**Skipped:** {}\n", markdown::text(&check.name));
    }
    for check in outcome.failures() {
        page += &format!("\n**Failed:** {}\n\n", markdown::text(&check.name));
        page += &markdown::block(check.message.as_deref().unwrap_or_default());
    }
    pipeline::summary(&format!("Checks of {}", outcome.target), &page)
}
