//! `sbom.cdx.json`: a guest's inventory in CycloneDX. It has no time and no serial number, so
//! equal images give equal bytes.

pub mod go;
pub mod packages;

use super::inventory::{self, Inventory, System};
use crate::components::Reference;
use anyhow::Result;
use packageurl::PackageUrl;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const FILE_NAME: &str = "sbom.cdx.json";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sbom {
    bom_format: String,
    spec_version: String,
    version: u32,
    metadata: Value,
    pub components: Vec<Entry>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    #[serde(rename = "bom-ref")]
    pub id: String,
    /// `operating-system`, `library` (an OS package or update), `application`, `container` or
    /// `framework` (a Go module).
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub purl: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hashes: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    evidence: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpe: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    properties: Vec<Value>,
}

impl Sbom {
    pub fn new(inventory: &Inventory, target: &str, image_version: &str) -> Result<Self> {
        let system = &inventory.system;
        let updates = inventory.updates.iter();
        let mut components = Vec::from_iter(updates.map(|name| Entry::new("library", name, "")));
        let all = &inventory.packages;
        let packages = all
            .iter()
            .map(|package| packages::entry(package, &packages::Source::of(package, all), system));
        let files = inventory.files.iter().map(file);
        for entry in packages
            .chain(files)
            .chain(inventory.images.iter().map(image))
        {
            components.push(entry?);
        }
        components.extend(go::entries(&inventory.go_modules)?);
        Ok(Self::of(system, components, target, image_version))
    }

    pub fn of(
        system: &System,
        mut components: Vec<Entry>,
        target: &str,
        image_version: &str,
    ) -> Self {
        components.push(Entry {
            description: Some(system.description.clone()),
            ..Entry::new("operating-system", &system.id, &system.version)
        });
        components.sort_by(|a, b| a.id.cmp(&b.id));
        components.dedup_by(|a, b| a.id == b.id);
        let tool =
            json!({ "type": "application", "name": "vhd", "version": env!("CARGO_PKG_VERSION") });
        Self {
            bom_format: "CycloneDX".to_owned(),
            spec_version: "1.6".to_owned(),
            version: 1,
            metadata: json!({
                "tools": { "components": [tool] },
                "component": { "type": "file", "name": target, "version": image_version },
            }),
            components,
        }
    }
}

impl Entry {
    fn new(kind: &str, name: &str, version: &str) -> Self {
        Self {
            id: format!("{kind}:{name}"),
            kind: kind.to_owned(),
            name: name.to_owned(),
            version: version.to_owned(),
            ..Self::default()
        }
    }

    /// Where on the image it lies, if it is no OS package.
    pub fn paths(&self) -> Vec<&str> {
        let listed = self
            .evidence
            .iter()
            .flat_map(|it| it["occurrences"].as_array());
        Vec::from_iter(listed.flatten().flat_map(|it| it["location"].as_str()))
    }

    fn found_at<'a>(self, paths: impl IntoIterator<Item = &'a str>) -> Self {
        let places = Vec::from_iter(paths.into_iter().map(|it| json!({ "location": it })));
        Self {
            evidence: Some(json!({ "occurrences": places })),
            ..self
        }
    }

    fn with_purl(self, mut purl: PackageUrl<'_>, qualifiers: &[(&str, &str)]) -> Result<Self> {
        for (key, value) in qualifiers.iter().filter(|(_, value)| !value.is_empty()) {
            purl.add_qualifier(key.to_string(), value.to_string())?;
        }
        Ok(Self {
            id: purl.to_string(),
            purl: Some(purl.to_string()),
            ..self
        })
    }
}

fn hashes(sha256: &str) -> Option<Value> {
    Some(json!([{ "alg": "SHA-256", "content": sha256 }]))
}

fn file(file: &inventory::File) -> Result<Entry> {
    let mut purl = PackageUrl::new("generic", &file.component)?;
    if !file.version.is_empty() {
        purl.with_version(&file.version)?;
    }
    let checksum = format!("sha256:{}", file.sha256);
    let entry = Entry::new("application", &file.component, &file.version).found_at([&*file.path]);
    Ok(Entry {
        id: format!("file:{}:{}", file.path, file.sha256),
        hashes: hashes(&file.sha256),
        ..entry.with_purl(purl, &[("checksum", &checksum)])?
    })
}

/// containerd takes any name, so one that is no reference is listed as it is.
fn image(image: &inventory::Image) -> Result<Entry> {
    let Ok(reference) = Reference::parse(&image.reference) else {
        return Ok(Entry::new("container", &image.reference, &image.digest));
    };
    let mut purl = PackageUrl::new("oci", reference.short_name())?;
    purl.with_version(&image.digest)?;
    let (name, tag) = (reference.name(), reference.tag.as_deref());
    let entry = Entry {
        hashes: image.digest.strip_prefix("sha256:").and_then(hashes),
        ..Entry::new("container", &name, tag.unwrap_or(&image.digest))
    };
    entry.with_purl(
        purl,
        &[("repository_url", &name), ("tag", tag.unwrap_or_default())],
    )
}
