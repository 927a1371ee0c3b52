//! OS packages, with their source packages in the form that each scanner reads.

use super::Entry;
use crate::image::inventory::{Package, System};
use anyhow::Result;
use packageurl::PackageUrl;
use serde_json::json;

const TRIVY_NAME: &str = "aquasecurity:trivy:SrcName";

/// What a distribution files a package's advisories under.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub name: String,
    pub version: String,
}

impl Source {
    pub fn of(package: &Package, installed: &[Package]) -> Self {
        let (name, version) = match package.format.as_str() {
            "rpm" => of_rpm(package, installed),
            _ => of_deb(package),
        };
        Self { name, version }
    }
}

/// A signed kernel comes from a source package that only wraps it, and that has no advisories.
fn of_deb(package: &Package) -> (String, String) {
    if let Some(flavour) = package.source.strip_prefix("linux-signed") {
        let is_architecture = flavour.strip_prefix('-') == Some(&package.arch);
        let flavour = if is_architecture { "" } else { flavour };
        return (format!("linux{flavour}"), package.version.clone());
    }
    let version = package.source_version.as_ref().unwrap_or(&package.version);
    (package.source.clone(), version.clone())
}

/// The file's name lacks the epoch, which is that of the package with the source's name.
fn of_rpm(package: &Package, installed: &[Package]) -> (String, String) {
    let stem = package.source.strip_suffix(".src.rpm").unwrap_or_default();
    let [release, version, name] = Vec::from_iter(stem.rsplitn(3, '-'))[..] else {
        return (package.name.clone(), package.version.clone());
    };
    let is_main = |it: &&Package| it.name == name && it.source == package.source;
    let main = installed.iter().find(is_main).unwrap_or(package);
    let epoch = main.version.find(':').map_or("", |at| &main.version[..=at]);
    (name.to_owned(), format!("{epoch}{version}-{release}"))
}

pub fn entry(package: &Package, source: &Source, system: &System) -> Result<Entry> {
    let is_rpm = package.format == "rpm";
    let epoch = package.version.split_once(':').filter(|_| is_rpm);
    let (epoch, version) = epoch.unwrap_or(("", &package.version));
    let mut purl = PackageUrl::new(&package.format, &package.name)?;
    purl.with_namespace(&system.id)?.with_version(version)?;
    let upstream = match &package.source_version {
        Some(version) if *version != package.version => format!("{}@{version}", package.source),
        _ if package.source == package.name => String::new(),
        _ => package.source.clone(),
    };
    let qualifiers = [
        ("arch", package.arch.as_str()),
        ("distro", &format!("{}-{}", system.id, system.version)),
        ("epoch", epoch),
        ("upstream", &upstream),
    ];
    // trivy ignores `upstream`. grype does so if it has the package's own name, and prefers syft's terms.
    let mut properties = vec![
        (TRIVY_NAME, &*source.name),
        ("aquasecurity:trivy:SrcVersion", &source.version),
    ];
    if !is_rpm && (source.name != package.source || source.version != package.version) {
        properties.extend([
            ("syft:package:metadataType", "dpkg-db-entry"),
            ("syft:metadata:source", &source.name),
            ("syft:metadata:sourceVersion", &source.version),
        ]);
    }
    let properties = properties
        .iter()
        .map(|(name, value)| json!({ "name": name, "value": value }));
    let entry = Entry {
        properties: properties.collect(),
        ..Entry::new("library", &package.name, &package.version)
    };
    entry.with_purl(purl, &qualifiers)
}

/// The OS package that `entry` is, if it is one. Early releases recorded no `source_version`.
pub fn read(entry: &Entry) -> Option<Package> {
    let purl: PackageUrl<'_> = entry.purl.as_ref()?.parse().ok()?;
    let qualifier = |key| purl.qualifiers().get(key).map(|it| &**it);
    let upstream = qualifier("upstream").unwrap_or(&entry.name);
    let (source, version) = upstream
        .split_once('@')
        .unwrap_or((upstream, &entry.version));
    let is_known = purl.ty() == "deb" && (has_source(entry) || source != upstream);
    ["deb", "rpm"].contains(&purl.ty()).then(|| Package {
        format: purl.ty().to_owned(),
        name: entry.name.clone(),
        version: entry.version.clone(),
        arch: qualifier("arch").unwrap_or_default().to_owned(),
        source: source.to_owned(),
        source_version: is_known.then(|| version.to_owned()),
    })
}

/// False of every package in the SBOM of an early release.
pub fn has_source(entry: &Entry) -> bool {
    entry.properties.iter().any(|it| it["name"] == TRIVY_NAME)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    const NAME: &str = "[a-z][a-z0-9+.-]{1,8}";
    const VERSION: &str = "([1-9]:)?[0-9][a-z0-9.+~]{0,6}(-[a-z0-9.+~]{1,4})?";

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(19), ..Config::default() })]

        #[test]
        fn a_deb_is_read_as_it_was_written(
            name in NAME,
            version in VERSION,
            source in proptest::option::of(NAME),
            source_version in proptest::option::of(VERSION),
        ) {
            let package = Package {
                format: "deb".into(),
                arch: "all".into(),
                source: source.unwrap_or(name.clone()),
                source_version: source_version.or(Some(version.clone())),
                name,
                version,
            };
            let system = System { id: "debian".into(), ..System::default() };
            let written = entry(&package, &Source::of(&package, &[]), &system).unwrap();
            prop_assert_eq!(format!("{:?}", read(&written).unwrap()), format!("{package:?}"));
        }
    }
}
