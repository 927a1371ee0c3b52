//! What changed between two finished images, or between two tests of them.

use super::inventory::{self, Holdings, Item, Key};
use super::measures::{self, Reading, Unit};
use super::side::{Built, TestReport};
use super::version::{Ecosystem, Kind};
use super::{PlanChange, Report, growth, pairing};
use crate::image::record::{Record, Timing};
use crate::image::sbom::Sbom;
use crate::plan::declared;
use crate::plan::matrix::Matrix;
use crate::review::affected::{Change, Difference};
use crate::review::policy::Policy;
use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use std::collections::{BTreeMap, BTreeSet};

const ONLY_NAMES: &str = "A record of an earlier release has no digests of its steps, so only \
    their names were compared.";

#[derive(Debug, Serialize)]
pub struct PackageChange {
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
    pub kind: Kind,
}

impl Report {
    /// Compares only the records that both sides have.
    pub(super) fn add_builds(
        &mut self,
        old: &Built,
        new: &Built,
        current: &Matrix<'_>,
    ) -> Result<()> {
        let target = target_of(new, current);
        self.note_targets(&target_of(old, current), &target);
        let [mut before, mut after] = [Holdings::new(), Holdings::new()];
        let [mut old_readings, mut new_readings] = [Vec::new(), Vec::new()];
        if let (Some(old), Some(new)) = (&old.sbom, &new.sbom) {
            (before, after) = (components(old), components(new));
            self.os_packages = package_changes(&os_packages(old), &os_packages(new));
        }
        if let (Some(old), Some(new)) = (&old.bom, &new.bom) {
            for (bom, holdings, readings) in [
                (old, &mut before, &mut old_readings),
                (new, &mut after, &mut new_readings),
            ] {
                holdings.retain(|key, _| key.sort != "image");
                holdings.extend(inventory::of_bom(bom));
                let bytes: Option<i64> = bom.images.iter().flatten().map(|image| image.bytes).sum();
                readings.extend(bytes.map(|bytes| size("container images", bytes as f64)));
            }
        }
        if let (Some(old), Some(new)) = (&old.record, &new.record) {
            if old.builder != new.builder {
                let (old, new) = (&old.builder, &new.builder);
                self.notes.push(format!(
                    "The builders differ, `{old}` and `{new}`, and so will their times."
                ));
            }
            let files = content_changes(old, new).into_iter();
            self.plans = files
                .map(|difference| PlanChange {
                    difference,
                    targets: vec![target.clone()],
                })
                .collect();
            if old.step_digests.is_none() || new.step_digests.is_none() {
                self.notes.push(ONLY_NAMES.to_owned());
            }
            for (side, record) in [("old", old), ("new", new)] {
                if let Some(files) = record.uncommitted.as_ref().and_then(|it| it.listed()) {
                    self.notes.push(format!(
                        "The {side} side was built with uncommitted changes to {files}."
                    ));
                }
            }
            let [old_disk, new_disk] = self.add_sizes(old, new);
            old_readings.extend(readings(old, old_disk));
            new_readings.extend(readings(new, new_disk));
        }
        for (name, sides) in [
            ("build.json", [old, new].map(|side| side.record.is_some())),
            ("image-bom.json", [old, new].map(|side| side.bom.is_some())),
            ("sbom.cdx.json", [old, new].map(|side| side.sbom.is_some())),
        ] {
            if sides[0] != sides[1] {
                self.notes.push(format!(
                    "Only one side has a {name}, so what it records was not compared."
                ));
            }
        }
        let [before, after] = [before, after].map(|holdings| vec![(target.clone(), holdings)]);
        self.add_components(&before, &after, &Policy::of(current.workspace)?);
        self.measures = measures::side_by_side(&old_readings, &new_readings);
        Ok(())
    }

    /// A test that fails ends early, so its times would look like a gain.
    pub(super) fn add_tests(&mut self, old: &TestReport, new: &TestReport) {
        self.note_targets(&old.target, &new.target);
        if !old.passed {
            self.notes
                .push("The old test failed, so its times may be short.".to_owned());
        }
        if !new.passed {
            self.errors
                .push("the new test failed, so its times say nothing".to_owned());
        }
        let [old, new] = [old, new].map(|test| times("phase", &test.phases).collect::<Vec<_>>());
        self.measures = measures::side_by_side(&old, &new);
    }

    /// Gives the two figures for the disk, which are always of one kind.
    fn add_sizes(&mut self, old: &Record, new: &Record) -> [Option<u64>; 2] {
        let lacking = match (&old.size, &new.size) {
            (Some(old), Some(new)) => {
                self.growth = growth::between(old, new);
                if old.mounts != new.mounts {
                    let [old, new] = [old, new].map(|size| size.mounts.join(", "));
                    self.notes.push(format!(
                        "The sizes cover different file systems: {old} on the old side, and {new} on the new."
                    ));
                }
                return [Some(old.bytes), Some(new.bytes)];
            }
            (None, Some(_)) => "The old record lacks",
            (Some(_), None) => "The new record lacks",
            (None, None) => "Both records lack",
        };
        let figures = [old.disk_used_bytes, new.disk_used_bytes];
        let so = match figures.contains(&None) {
            true => "the disks were not compared",
            false => {
                "on both sides `disk in use` is the figure from before generalisation, which counts caches"
            }
        };
        self.notes.push(format!(
            "{lacking} the size of the finished image, so {so}."
        ));
        figures
    }

    fn note_targets(&mut self, old: &str, new: &str) {
        if old != new {
            self.notes
                .push(format!("The old side is {old}, and the new is {new}."));
        }
    }
}

/// A BOM knows only its SKU, which on Windows is the gallery's definition.
fn target_of(built: &Built, current: &Matrix<'_>) -> String {
    match (&built.record, &built.bom) {
        (Some(record), _) => record.target.clone(),
        (None, Some(bom)) => {
            let mut rows = current.rows.iter();
            let row = rows.find(|row| {
                [&row.sku, &row.definition]
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case(&bom.sku))
            });
            row.map_or(&bom.sku, |row| &row.target.name).clone()
        }
        (None, None) => "the image".to_owned(),
    }
}

fn components(sbom: &Sbom) -> Holdings {
    let mut holdings = Holdings::new();
    for entry in &sbom.components {
        let (sort, name) = match entry.kind.as_str() {
            "application" => ("package", entry.name.as_str()),
            "container" => ("image", entry.name.rsplit('/').next().unwrap_or_default()),
            _ => continue,
        };
        let key = Key {
            name: name.to_owned(),
            sort,
        };
        holdings
            .entry(key)
            .or_default()
            .push(Item::new(&entry.version, Ecosystem::Tag));
    }
    holdings
}

fn os_packages(sbom: &Sbom) -> BTreeMap<&str, Vec<Item>> {
    let mut packages: BTreeMap<&str, Vec<Item>> = BTreeMap::new();
    for entry in sbom
        .components
        .iter()
        .filter(|entry| entry.kind == "library")
    {
        let ecosystem = match entry
            .purl
            .as_deref()
            .and_then(|purl| purl.split('/').next())
        {
            Some("pkg:deb") => Ecosystem::Debian,
            Some("pkg:rpm") => Ecosystem::Rpm,
            _ => Ecosystem::Tag,
        };
        packages
            .entry(&entry.name)
            .or_default()
            .push(Item::new(&entry.version, ecosystem));
    }
    packages
}

fn package_changes(
    old: &BTreeMap<&str, Vec<Item>>,
    new: &BTreeMap<&str, Vec<Item>>,
) -> Vec<PackageChange> {
    let mut changes = Vec::new();
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let [before, after] = [old, new].map(|side| side.get(name).map_or(&[][..], Vec::as_slice));
        for pair in pairing::pairs(before, after) {
            let [from, to] = [pair.old, pair.new].map(|item| Some(item?.version.text.clone()));
            changes.push(PackageChange {
                name: (*name).to_owned(),
                from,
                to,
                kind: pair.kind(),
            });
        }
    }
    changes
}

fn content_changes(old: &Record, new: &Record) -> Vec<Difference> {
    let [old, new] = [(old, new), (new, old)].map(|(record, other)| {
        let steps = record.steps_beside(other).into_iter();
        let steps = steps.map(|(name, digest)| (("step", name), json!(digest)));
        let files = record.files.iter().filter(|it| it.from != declared::SOURCE);
        let files = files.map(|it| (("file", &it.to), json!([it.sha256, it.mode])));
        let declared = record.declared.iter();
        let declared = declared.map(|it| ((it.kind.noun(), &it.name), json!(it.details)));
        BTreeMap::from_iter(files.chain(declared).chain(steps))
    });
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changes = keys.into_iter().filter_map(|key @ (what, name)| {
        Some(Difference::new(
            what,
            name,
            Change::between(old.get(key), new.get(key))?,
        ))
    });
    changes.collect()
}

/// Not the whole build's time, which says more about the cache than about the image.
fn readings(record: &Record, disk: Option<u64>) -> Vec<Reading> {
    let disk = disk.map(|bytes| size("disk in use", bytes as f64));
    disk.into_iter()
        .chain(times("step", &record.trace.steps))
        .collect()
}

fn size(name: &str, value: f64) -> Reading {
    Reading {
        name: name.to_owned(),
        unit: Unit::Bytes,
        value,
    }
}

fn times<'a>(what: &'a str, timings: &'a [Timing]) -> impl Iterator<Item = Reading> + 'a {
    timings.iter().map(move |timing| Reading {
        name: format!("{what} {}", timing.name),
        unit: Unit::Seconds,
        value: timing.seconds,
    })
}
