//! The files and the two steps with which a guest's package manager keeps to the pins.

use super::Pins;
use crate::image::record::PIN_STEPS;
use crate::plan::files::File;
use crate::plan::steps::{Action, Step};
use crate::plan::{Options, Plan};
use crate::report::Source;
use crate::workspace::content::Content;
use crate::workspace::declarations::Kind;
use anyhow::Result;

pub const FOLDER: &str = "/var/lib/vhd-build/pins";
/// What a plan gives as the source of its files there.
pub const SOURCE: &str = "[pins]";
const HOLD: &str = PIN_STEPS[0];
const RELEASE: &str = PIN_STEPS[1];
const SCRIPTS: [(&str, &str); 2] = [
    (
        "pins.sh",
        include_str!("../../../packer/guest/linux/pins.sh"),
    ),
    (
        "vhd_pins.py",
        include_str!("../../../packer/guest/linux/vhd_pins.py"),
    ),
];

pub(super) fn hand_over(plan: &mut Plan, pins: &Pins, options: &Options) -> Result<()> {
    if pins.packages.is_empty() {
        return Ok(());
    }
    let origin = Source::new(crate::workspace::MANIFEST, "").at(0..0);
    let packages = pins.packages.iter();
    let packages = packages.map(|it| format!("{}\t{}\n", it.name, it.version));
    let mut files = Vec::from(SCRIPTS.map(|(name, text)| (name, text.to_owned())));
    files.push(("packages.tsv", packages.collect()));
    // A kept folder has every package, and not what the check would ask for.
    if !options.skips_pin_check && plan.network.kept_in.is_none() {
        files.push(("repositories.tsv", repositories(plan)));
    }
    let first = plan.stages[0].name.clone();
    plan.files.extend(files.into_iter().map(|(name, text)| {
        let to = format!("{FOLDER}/{name}");
        File::staged(SOURCE, to, &first, Content::new(text), &origin)
    }));

    let step = |name: &str, stage: &str, verb: &str| {
        let text = format!("#!/bin/bash\nexec bash {FOLDER}/pins.sh {verb}\n");
        let action = Action::Script {
            script: None,
            origin: Source::new(name, text.clone()).at(0..text.len()),
            content: Content::new(text),
            added_lines: 0,
        };
        Step::new(name.to_owned(), stage.to_owned(), action, origin.clone())
    };
    let (at, last) = match plan.steps.iter().position(|step| step.generalizes) {
        Some(at) => (at, &plan.steps[at].stage),
        None => (plan.steps.len(), &plan.stages[plan.stages.len() - 1].name),
    };
    let release = step(RELEASE, last, "release");
    plan.steps.insert(at, release);
    plan.steps.insert(0, step(HOLD, &first, "hold"));
    Ok(())
}

/// The declared ones, which the check must know before a step adds them.
fn repositories(plan: &Plan) -> String {
    let declared = plan.declared.iter().map(|declared| &declared.what);
    let repositories = declared.filter(|it| it.kind == Kind::Repository);
    let lines = repositories.map(|repository| {
        let text = |key: &str| repository.details.get(key).and_then(|it| it.as_str());
        let parts = repository.details.get("components");
        let parts = parts.and_then(|it| it.as_array()).into_iter().flatten();
        let parts = Vec::from_iter(parts.filter_map(|it| it.as_str())).join(" ");
        let url = plan.network.mirrored(text("url").unwrap_or_default());
        format!("{url}\t{}\t{parts}\n", text("suite").unwrap_or_default())
    });
    lines.collect()
}
