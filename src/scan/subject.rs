//! A build's SBOM as the things that a scanner is asked about, and what that leaves out.

use super::outcome::Caveat;
use super::policy::Policy;
use crate::host::{digest, files};
use crate::image::artifact::Artifact;
use crate::image::inventory::{Package, System};
use crate::image::sbom::packages::{self, Source};
use crate::image::sbom::{self, Entry, Sbom, go};
use crate::report::Problem;
use anyhow::Result;
use std::path::Path;

const ALWAYS_LEFT_OUT: [(&str, &str); 2] = [
    (
        "unlisted",
        "Software that came with no package or component",
    ),
    (
        "third-party",
        "Packages from other makers than the OS's, except for the Go programs of components",
    ),
];

pub struct Subject {
    pub system: System,
    pub sha256: String,
    pub packages: Vec<(Package, Source)>,
    /// Each has a version.
    pub modules: Vec<Entry>,
    pub not_scanned: Vec<Caveat>,
    pub uncertain: Vec<Caveat>,
    /// Its SBOM has neither source versions nor Go modules.
    pub is_early: bool,
}

impl Subject {
    pub fn of(build: &Artifact, policy: &Policy<'_>) -> Result<Self> {
        let path = build.folder.join(sbom::FILE_NAME);
        let entries = read(&path)?.components;
        let of_kind = |kind| entries.iter().filter(move |it| it.kind == kind);
        let Some(os) = of_kind("operating-system").next() else {
            return Err(
                Problem::new(format!("`{}` names no operating system", path.display())).into(),
            );
        };
        let mut subject = Self {
            system: System {
                id: os.name.clone(),
                version: os.version.clone(),
                description: String::new(),
            },
            sha256: digest::of_file(&path)?,
            packages: Vec::new(),
            modules: Vec::new(),
            not_scanned: Vec::new(),
            uncertain: Vec::new(),
            is_early: false,
        };
        let recorded = build.record.outputs.get(sbom::FILE_NAME);
        if recorded.is_some_and(|it| it.sha256 != subject.sha256) {
            let message =
                "The SBOM has changed since it was built, so it may not describe the image";
            subject.uncertain.push(Caveat::new("changed-sbom", message));
        }
        subject.add_packages(of_kind("library"));
        subject.add_modules(of_kind(go::KIND), of_kind("application"), policy)?;
        let images = of_kind("container").map(|it| format!("{}:{}", it.name, it.version));
        subject.leave_out(
            "container-images",
            "What is inside container images",
            images,
        );
        for (kind, message) in ALWAYS_LEFT_OUT {
            subject.not_scanned.push(Caveat::new(kind, message));
        }
        Ok(subject)
    }

    fn add_packages<'a>(&mut self, entries: impl Iterator<Item = &'a Entry>) {
        let (mut installed, mut unread) = (Vec::new(), Vec::new());
        for entry in entries {
            match packages::read(entry).filter(is_comparable) {
                Some(package) => {
                    self.is_early |= !packages::has_source(entry);
                    installed.push(package);
                }
                None => unread.push(label(entry)),
            }
        }
        self.leave_out(
            "other-packages",
            "What is no deb or rpm with a valid version",
            unread,
        );
        if self.is_early {
            let message = "An earlier release of vhd wrote this SBOM, without the versions of source packages or what \
                Go programs were built from. A finding may be missing where a package is numbered above its source";
            self.uncertain.push(Caveat::new("early-sbom", message));
            let has_main = |source: &str| installed.iter().any(|it| it.name == source);
            let likely = installed.iter().filter(|it| {
                it.format == "deb" && it.version.contains(':') && !has_main(&it.source)
            });
            let message = "That is most likely for these, whose source may lack their epoch";
            self.uncertain.extend(Caveat::about(
                "early-epochs",
                message,
                likely.map(|it| it.name.clone()),
            ));
        }
        let sourceless = installed
            .iter()
            .filter(|it| it.format == "rpm" && !it.source.ends_with(".src.rpm"));
        let message = "The image does not name the source of these packages, so advisories under another name are missed";
        let sourceless = sourceless.map(|it| it.name.clone());
        self.uncertain
            .extend(Caveat::about("unknown-sources", message, sourceless));
        for mut package in installed.iter().cloned() {
            if package.format == "deb" && package.source_version.is_none() {
                package.source_version = Some(likely_source_version(&package, &installed));
            }
            let source = Source::of(&package, &installed);
            self.packages.push((package, source));
        }
    }

    fn add_modules<'a>(
        &mut self,
        modules: impl Iterator<Item = &'a Entry>,
        components: impl Iterator<Item = &'a Entry>,
        policy: &Policy<'_>,
    ) -> Result<()> {
        let (known, unknown): (Vec<_>, Vec<_>) = modules.partition(|it| !it.version.is_empty());
        for module in &known {
            self.add_module(&module.name, &module.version, &module.paths())?;
        }
        let (mut unread, mut only_named) = (Vec::new(), Vec::new());
        for component in components {
            let places = component.paths();
            let is_its = |path: &&str| places.iter().any(|it| Path::new(path).starts_with(it));
            let inside = Vec::from_iter(known.iter().filter(|it| it.paths().iter().any(is_its)));
            let module = policy
                .go_module(&component.name)
                .zip(go::release(&component.version));
            if let Some((name, version)) = &module
                && !inside.iter().any(|it| it.name == *name)
            {
                self.add_module(name, version, &places)?;
            }
            match module {
                _ if inside.iter().any(|it| it.name != go::STANDARD_LIBRARY) => {}
                None if inside.is_empty() => unread.push(label(component)),
                _ => only_named.push(label(component)),
            }
        }
        self.leave_out(
            "components",
            "Components that are not known as Go programs",
            unread,
        );
        let message =
            "What these Go components were built from, as far as the SBOM does not list it";
        self.leave_out("go-dependencies", message, only_named);
        let message = "Go modules whose version a program does not record";
        self.leave_out("go-versions", message, unknown.into_iter().map(label));
        Ok(())
    }

    fn add_module(&mut self, name: &str, version: &str, places: &[&str]) -> Result<()> {
        let is_same = |it: &mut Entry| it.name == name && it.version == version;
        let listed = Vec::from_iter(self.modules.extract_if(.., is_same));
        let paths = listed
            .iter()
            .flat_map(Entry::paths)
            .chain(places.iter().copied());
        self.modules.push(go::entry(name, version, paths)?);
        Ok(())
    }

    fn leave_out(&mut self, kind: &str, message: &str, items: impl IntoIterator<Item = String>) {
        self.not_scanned.extend(Caveat::about(kind, message, items));
    }
}

fn read(path: &Path) -> Result<Sbom> {
    let source = files::read_text(path, &path.display().to_string())?;
    let damaged = |error| Problem::new(format!("`{}` is not an SBOM: {error}", source.name));
    Ok(serde_json::from_str(&source.text).map_err(damaged)?)
}

fn label(entry: &Entry) -> String {
    format!("{} {}", entry.name, entry.version)
        .trim_end()
        .to_owned()
}

/// trivy passes over any other in silence.
fn is_comparable(package: &Package) -> bool {
    let number = package
        .version
        .split_once(':')
        .map_or(&*package.version, |it| it.1);
    match package.format.as_str() {
        "deb" => number.starts_with(|it: char| it.is_ascii_digit()),
        _ => !number.is_empty(),
    }
}

/// The lower of its own and that of the package with its source's name, so that a wrong guess
/// adds a finding and hides none. A rebuild's `+bN` is no part of it.
fn likely_source_version(package: &Package, installed: &[Package]) -> String {
    let is_main = |it: &&Package| it.name == package.source && it.source == package.source;
    let versions = installed.iter().filter(is_main).chain([package]).map(|it| {
        let rebuilt = it
            .version
            .rsplit_once("+b")
            .filter(|(_, count)| count.parse::<u32>().is_ok());
        rebuilt.map_or(&*it.version, |(version, _)| version)
    });
    let lowest = versions.min_by_key(|it| it.parse::<debversion::Version>().ok());
    lowest.unwrap_or(&package.version).to_owned()
}
