//! What an image holds, read back from its SBOM.

use super::sbom;
use crate::components::system::{Package, Packages};
use crate::host::files;
use crate::report::Problem;
use anyhow::Result;
use packageurl::PackageUrl;
use serde::Deserialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub packages: Packages,
    /// Windows updates.
    pub updates: BTreeSet<String>,
    /// The SHA-256 of each placed file and cached image, by its component's name and version.
    pub digests: BTreeMap<(String, String), BTreeSet<String>>,
}

#[derive(Deserialize)]
struct Document {
    components: Vec<Entry>,
}

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(default)]
    version: String,
    purl: Option<String>,
    #[serde(default)]
    hashes: Vec<Hash>,
}

#[derive(Deserialize)]
struct Hash {
    content: String,
}

impl Contents {
    /// `folder` holds a build's records.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(sbom::FILE_NAME);
        let source = files::read_text(&path, &path.display().to_string())?;
        let read = || {
            let mut contents = Self::default();
            let document: Document = serde_json::from_str(&source.text)?;
            let mut entries = document.components.into_iter();
            entries.try_for_each(|entry| contents.add(entry))?;
            anyhow::Ok(contents)
        };
        let damaged = |why| Problem::new(format!("`{}` is not an SBOM: {why}", source.name));
        Ok(read().map_err(damaged)?)
    }

    fn add(&mut self, entry: Entry) -> Result<()> {
        let Some(purl) = &entry.purl else {
            if entry.kind == "library" {
                self.updates.insert(entry.name);
            }
            return Ok(());
        };
        let purl: PackageUrl<'_> = purl.parse()?;
        match purl.ty() {
            "deb" | "rpm" => {
                let source = without_wrapper(source_name(&purl).unwrap_or(&entry.name));
                let package = Package::try_from(format!("{}={}", entry.name, entry.version));
                let of_source = self.packages.0.entry(source).or_default();
                of_source.insert(package.map_err(anyhow::Error::msg)?);
            }
            "generic" | "oci" => {
                let name = entry.name.rsplit('/').next().unwrap_or_default().to_owned();
                let digests = self.digests.entry((name, entry.version)).or_default();
                digests.extend(entry.hashes.into_iter().map(|hash| hash.content));
            }
            _ => {}
        }
        Ok(())
    }
}

/// `upstream` is `NAME`, `NAME@VERSION` or `NAME-VERSION-RELEASE.src.rpm`.
fn source_name<'a>(purl: &'a PackageUrl<'_>) -> Option<&'a str> {
    let upstream = purl.qualifiers().get("upstream")?;
    match upstream.ends_with("src.rpm") {
        true => upstream.rsplitn(3, '-').nth(2),
        false => upstream.split('@').next(),
    }
}

/// A kernel's signed image and its metapackages have sources of their own, which only wrap it.
fn without_wrapper(source: &str) -> String {
    let mut wrappers = ["linux-signed", "linux-meta"].into_iter();
    match wrappers.find_map(|wrapper| source.strip_prefix(wrapper)) {
        Some("-amd64" | "-arm64") => "linux".to_owned(),
        Some(flavour) => format!("linux{flavour}"),
        None => source.to_owned(),
    }
}
