//! The records of a build that is to be repeated, and how the repeat differs from it.

use super::artifact::Artifact;
use super::contents::Contents;
use super::record::{Difference, Likeness, Record};
use super::sbom;
use crate::host::digest;
use crate::report::Problem;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Marks a folder of records that `vhd fetch --into` has written, and lists its downloads.
pub const KEPT_LIST: &str = "kept.tsv";

#[derive(Clone, Debug)]
pub struct Earlier {
    pub folder: PathBuf,
    pub record: Record,
    pub contents: Contents,
    /// Of its `build.json`.
    sha256: String,
}

/// By the kind and the name of a thing.
type Facts = BTreeMap<(&'static str, String), String>;

impl Earlier {
    pub fn read(given: &Path) -> Result<Self> {
        let Artifact { folder, record, .. } = Artifact::find(given)?;
        let path = folder.join(sbom::FILE_NAME);
        let refuse = |why: &str| {
            let help = "copy the build's folder again; only its disk may be left out";
            Problem::new(format!("`{}` {why}", path.display())).help(help)
        };
        if !path.is_file() {
            return Err(refuse("is missing, and it lists the OS packages").into());
        }
        // Git may have changed its line ends, as it does on Windows.
        let text = crate::host::files::read_text(&path, &path.display().to_string())?;
        let recorded = record.outputs.get(sbom::FILE_NAME);
        if recorded.is_some_and(|output| output.sha256 != digest::of_bytes(&text.text)) {
            return Err(refuse("is not the one that the build wrote").into());
        }
        Ok(Self {
            contents: Contents::read(&folder)?,
            sha256: digest::of_file(&folder.join(super::record::FILE_NAME))?,
            folder,
            record,
        })
    }

    pub fn has_downloads(&self) -> bool {
        self.folder.join(KEPT_LIST).exists()
    }

    pub fn compare(&self, record: &Record, contents: &Contents) -> Likeness {
        let old = facts(&self.record, &self.contents, record);
        let new = facts(record, contents, &self.record);
        let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let differences = keys.into_iter().filter_map(|key @ (kind, name)| {
            let (from, to) = (old.get(key).cloned(), new.get(key).cloned());
            // A component that is on one side only has been named already.
            let is_told = *kind == "content" && (from.is_none() || to.is_none());
            (from != to && !is_told).then(|| Difference {
                kind: (*kind).to_owned(),
                name: name.clone(),
                from,
                to,
            })
        });
        Likeness {
            image_version: self.record.image_version.clone(),
            fingerprint: self.record.fingerprint.clone(),
            sha256: Some(self.sha256.clone()),
            had_todays_sources: false,
            differences: differences.collect(),
        }
    }
}

/// Those that can be compared with `other`.
fn facts(record: &Record, contents: &Contents, other: &Record) -> Facts {
    let mut facts = Facts::new();
    let mut add = |kind, name: &str, value: &str| {
        let known = facts.entry((kind, name.to_owned())).or_default();
        *known += if known.is_empty() { "" } else { ", " };
        *known += value;
    };
    add("build", "base", &record.base.to_string());
    add("build", "builder", &record.builder);
    add("build", "sku", &record.sku);
    if let Some(snapshot) = &record.apt_snapshot {
        add("build", "apt snapshot", snapshot);
    }
    if let Some(epoch) = record.source_date_epoch {
        add("build", "SOURCE_DATE_EPOCH", &epoch.to_string());
    }
    if let Some(pis) = &record.pis {
        add("build", "pre-provisioning", &pis.name);
    }
    for (program, version) in &record.tools {
        add("program", program, version);
    }
    for package in contents.packages.iter() {
        add("package", &package.name, &package.version);
    }
    for update in &contents.updates {
        add("update", update, "installed");
    }
    for component in &record.components {
        add("component", &component.name, &component.version);
    }
    for ((name, version), digests) in &contents.digests {
        for sha256 in digests {
            add("content", &format!("{name} {version}"), sha256);
        }
    }
    // The others are lists that `vhd` makes of the things above and below.
    for file in record.files.iter().filter(|it| !it.from.starts_with('[')) {
        add(
            "file",
            &file.to,
            &format!("{:04o} {}", file.mode.0, file.sha256),
        );
    }
    for declared in &record.declared {
        let details = serde_json::json!(declared.details).to_string();
        let name = format!("{} {}", declared.kind.noun(), declared.name);
        add("declaration", &name, &details);
    }
    for (name, digest) in record.steps_beside(other) {
        add("step", name, digest);
    }
    facts
}
