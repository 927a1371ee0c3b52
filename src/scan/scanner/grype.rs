//! Anchore's grype.

use super::{Answer, Kind, Match, Scanner, severity, unless_empty};
use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::Value;
use std::ffi::OsString;
use std::path::Path;

pub const GRYPE: Kind = Kind {
    name: "grype",
    heeded: &["GRYPE_DB_", "GRYPE_CHECK_FOR_APP_UPDATE"],
    fixed: &[
        ("GRYPE_CHECK_FOR_APP_UPDATE", "false"),
        // `db update` works all the same.
        ("GRYPE_DB_AUTO_UPDATE", "false"),
        ("GRYPE_DB_VALIDATE_AGE", "false"),
        // Otherwise it drops the findings of a kernel's headers.
        ("GRYPE_MATCH_UPSTREAM_KERNEL_HEADERS", "true"),
    ],
    database_variable: "GRYPE_DB_CACHE_DIR",
    offline: ("GRYPE_DB_AUTO_UPDATE", false),
    update: &["db", "update"],
    built,
    scan,
};

#[derive(Deserialize)]
struct Status {
    built: DateTime<Utc>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    matches: Vec<Found>,
    descriptor: Value,
    #[serde(default)]
    alerts_by_package: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    vulnerability: Vulnerability,
    related_vulnerabilities: Option<Vec<Named>>,
    artifact: Named,
}

#[derive(Deserialize)]
struct Named {
    id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Vulnerability {
    id: String,
    #[serde(default)]
    severity: String,
    #[serde(default)]
    data_source: String,
    fix: Fix,
}

#[derive(Deserialize)]
struct Fix {
    versions: Option<Vec<String>>,
}

fn built(scanner: &Scanner) -> Result<DateTime<Utc>> {
    let status: Status = scanner.ask("read its state", &["db", "status", "--output", "json"])?;
    Ok(status.built)
}

fn scan(scanner: &Scanner, sbom: &Path) -> Result<Answer> {
    let mut input = OsString::from("sbom:");
    input.push(sbom);
    let document: Document = scanner.ask("scan", &[input, "--output=json".into()])?;
    let matches = document.matches.into_iter().map(|found| {
        let (vulnerability, related) = (found.vulnerability, found.related_vulnerabilities);
        Match {
            entry: found.artifact.id,
            id: vulnerability.id,
            aliases: related.into_iter().flatten().map(|it| it.id).collect(),
            severity: severity(&vulnerability.severity),
            fixed: unless_empty(vulnerability.fix.versions.unwrap_or_default().join(", ")),
            url: unless_empty(vulnerability.data_source),
        }
    });
    let alerts = document.alerts_by_package.iter();
    let mut alerts = alerts.flat_map(|it| it["alerts"].as_array()).flatten();
    Ok(Answer {
        version: document.descriptor["version"]
            .as_str()
            .unwrap_or_default()
            .to_owned(),
        matches: matches.collect(),
        os_has_ended: alerts.any(|it| it["type"] == "distro-eol"),
    })
}
