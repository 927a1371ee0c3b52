//! Aqua's trivy.

use super::{Answer, Kind, Match, Scanner, severity, unless_empty};
use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;
use std::ffi::OsString;
use std::path::Path;

pub const TRIVY: Kind = Kind {
    name: "trivy",
    heeded: &[
        "TRIVY_CACHE_DIR",
        "TRIVY_DB_REPOSITORY",
        "TRIVY_SKIP_DB_UPDATE",
        "TRIVY_USERNAME",
        "TRIVY_PASSWORD",
        "TRIVY_REGISTRY_TOKEN",
        "TRIVY_CACERT",
        "TRIVY_INSECURE",
        "TRIVY_TIMEOUT",
    ],
    fixed: &[
        ("TRIVY_SKIP_VERSION_CHECK", "true"),
        ("TRIVY_DISABLE_TELEMETRY", "true"),
    ],
    database_variable: "TRIVY_CACHE_DIR",
    offline: ("TRIVY_SKIP_DB_UPDATE", true),
    update: &["image", "--download-db-only", "--no-progress"],
    built,
    scan,
};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Document {
    #[serde(default)]
    trivy: Value,
    #[serde(default)]
    metadata: Value,
    /// So that not just any object is a clean result.
    #[serde(rename = "SchemaVersion")]
    _schema: u32,
    #[serde(default)]
    results: Vec<Section>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Section {
    #[serde(default)]
    vulnerabilities: Vec<Vulnerability>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Vulnerability {
    #[serde(rename = "VulnerabilityID")]
    id: String,
    #[serde(default, rename = "VendorIDs")]
    aliases: Vec<String>,
    pkg_identifier: Identifier,
    #[serde(default)]
    severity: String,
    #[serde(default)]
    fixed_version: String,
    #[serde(default, rename = "PrimaryURL")]
    url: String,
}

#[derive(Deserialize)]
struct Identifier {
    #[serde(rename = "BOMRef")]
    entry: String,
}

fn built(scanner: &Scanner) -> Result<DateTime<Utc>> {
    let status: Value = scanner.ask("read its state", &["version", "--format", "json"])?;
    let built = status["VulnerabilityDB"]["UpdatedAt"].as_str();
    Ok(built.context("its cache holds none")?.parse()?)
}

fn scan(scanner: &Scanner, sbom: &Path) -> Result<Answer> {
    let flags = [
        "sbom",
        "--format=json",
        "--scanners=vuln",
        "--skip-db-update",
        "--skip-java-db-update",
        "--offline-scan",
        "--ignorefile",
    ];
    let mut args = Vec::from(flags.map(OsString::from));
    args.extend([scanner.config(), sbom.into()]);
    let document: Document = scanner.ask("scan", &args)?;
    let found = document
        .results
        .into_iter()
        .flat_map(|it| it.vulnerabilities);
    let matches = found.map(|found| Match {
        entry: found.pkg_identifier.entry,
        id: found.id,
        aliases: found.aliases,
        severity: severity(&found.severity),
        fixed: unless_empty(found.fixed_version),
        url: unless_empty(found.url),
    });
    Ok(Answer {
        version: document.trivy["Version"]
            .as_str()
            .unwrap_or_default()
            .to_owned(),
        matches: matches.collect(),
        os_has_ended: document.metadata["OS"]["EOSL"] == true,
    })
}
