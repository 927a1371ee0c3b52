//! Judges a finished image by its pins, whatever the guest did about them.

use crate::builder::job::{Job, Options};
use crate::components::lock::LOCK;
use crate::image::contents::Contents;
use crate::image::record::{Likeness, Record};
use crate::plan::pins::Pins;
use anyhow::{Result, bail};
use std::collections::BTreeSet;
use std::path::Path;

/// `folder` holds the image's SBOM. Adds warnings and the differences from an earlier build to `record`.
pub fn judge(job: &Job, options: &Options, folder: &Path, record: &mut Record) -> Result<()> {
    let Some(pins) = &job.plan.pins else {
        return Ok(());
    };
    let contents = Contents::read(folder)?;
    let strays = strays(pins, &contents);
    if !strays.is_empty() {
        bail!(
            "the image differs from what is pinned:\n  {}\n`--let-go NAME` accepts such a difference",
            strays.join("\n  ")
        );
    }
    let warnings = [
        unchanged(pins, &contents),
        uncompared(pins),
        unlocked(pins, &contents, options)?,
    ];
    for warning in warnings.into_iter().flatten() {
        crate::report::note(format!("{}: warning: {warning}", record.target));
        if !record.trace.warnings.contains(&warning) {
            record.trace.warnings.push(warning);
        }
    }
    if let Some(earlier) = &pins.earlier {
        record.like = Some(Likeness {
            had_todays_sources: job.plan.network.adds_today(),
            ..earlier.compare(record, &contents)
        });
    }
    Ok(())
}

fn strays(pins: &Pins, contents: &Contents) -> Vec<String> {
    let pinned = pins.packages.by_name();
    let packages = contents.packages.iter().filter_map(|package| {
        let (name, version) = (&package.name, package.version.as_str());
        let wanted = pinned.get(name.as_str())?;
        let wanted = (!wanted.contains(version)).then(|| listed(wanted))?;
        Some(format!("{name} is {version}, and not {wanted}"))
    });
    let components = pins.components.iter().filter_map(|key @ (name, version)| {
        let was = pins.earlier.as_ref()?.contents.digests.get(key)?;
        let has_changed = contents.digests.get(key)?.is_disjoint(was);
        has_changed.then(|| format!("{name} {version} has another content"))
    });
    packages.chain(components).collect()
}

fn uncompared(pins: &Pins) -> Option<String> {
    let has_digests = pins.earlier.as_ref()?.record.step_digests.is_some();
    let caveat =
        "the earlier build has no digests of its steps, so a step that has changed is not named";
    (!has_digests).then(|| caveat.to_owned())
}

/// Whoever lets a package go expects a fix.
fn unchanged(pins: &Pins, contents: &Contents) -> Option<String> {
    let sources = pins.let_go.0.iter();
    let same = sources.filter(|(source, was)| contents.packages.0.get(*source) == Some(was));
    let same = BTreeSet::from_iter(same.map(|(source, _)| source.as_str()));
    (!same.is_empty() && !pins.packages.is_empty()).then(|| {
        format!(
            "these were let go and are as they were, since no step found a later version that suits the pinned packages: {}",
            listed(&same)
        )
    })
}

fn unlocked(pins: &Pins, contents: &Contents, options: &Options) -> Result<Option<String>> {
    let names = contents.packages.by_name().into_keys();
    let new = BTreeSet::from_iter(names.filter(|name| !pins.names.contains(*name)));
    if pins.earlier.is_some() || pins.packages.is_empty() || new.is_empty() {
        return Ok(None);
    }
    let message = format!("`{LOCK}` does not pin these packages: {}", listed(&new));
    if options.locked {
        bail!("{message}\nbuild without `--locked`, and give that build to `vhd lock --packages`");
    }
    Ok(Some(message))
}

fn listed(names: &BTreeSet<&str>) -> String {
    Vec::from_iter(names.iter().copied()).join(", ")
}
