//! A scan's outcome as SARIF 2.1.0, for code scanning services.

use super::outcome::{Finding, Outcome};
use crate::host::digest;
use crate::image::sbom;
use crate::workspace::scan::Severity;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub fn of(outcome: &Outcome) -> Value {
    let all = || outcome.findings.iter().chain(&outcome.excepted);
    let mut worst: BTreeMap<&str, &Finding> = BTreeMap::new();
    for finding in all() {
        let known = worst.entry(&finding.id).or_insert(finding);
        if finding.severity > known.severity {
            *known = finding;
        }
    }
    let not_scanned = outcome
        .not_scanned
        .iter()
        .map(|it| format!("Not scanned: {}", it.to_line()));
    let uncertain = outcome
        .uncertain
        .iter()
        .map(|it| format!("Uncertain: {}", it.to_line()));
    let notes = not_scanned.chain(uncertain).chain(outcome.warnings.clone());
    let notes = notes.map(|text| json!({ "level": "warning", "message": message(&text) }));
    json!({
        "version": "2.1.0",
        "runs": [{
            "tool": {
                "driver": {
                    "name": "vhd",
                    "version": env!("CARGO_PKG_VERSION"),
                    "rules": Vec::from_iter(worst.into_values().map(rule)),
                },
                "extensions": [{ "name": outcome.scanner, "version": outcome.scanner_version }],
            },
            // So that one target's results do not replace another's.
            "automationDetails": { "id": format!("vhd/{}/{}", outcome.target, outcome.image_version) },
            "invocations": [{
                "executionSuccessful": outcome.os_packages_scanned > 0,
                "toolExecutionNotifications": Vec::from_iter(notes),
            }],
            "results": Vec::from_iter(all().map(|it| result(it, &outcome.target))),
        }],
    })
}

/// Square brackets would make a link.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]") })
}

/// SARIF's level, and a score within GitHub's band for the severity.
fn rating(severity: Severity) -> (&'static str, Option<&'static str>) {
    match severity {
        Severity::Critical => ("error", Some("9.5")),
        Severity::High => ("error", Some("8.0")),
        Severity::Medium => ("warning", Some("5.5")),
        Severity::Low | Severity::Negligible => ("note", Some("2.0")),
        Severity::Unknown => ("warning", None),
    }
}

fn rule(finding: &Finding) -> Value {
    let mut rule = json!({
        "id": finding.id,
        "shortDescription": message(&format!("{} in {}", finding.id, finding.source)),
        "properties": { "tags": ["security"] },
    });
    if let (_, Some(score)) = rating(finding.severity) {
        rule["properties"]["security-severity"] = score.into();
    }
    if let Some(url) = finding.url.as_ref().and_then(|it| url::Url::parse(it).ok()) {
        rule["helpUri"] = url.as_str().into();
    }
    rule
}

fn result(finding: &Finding, target: &str) -> Value {
    let Finding {
        id,
        package,
        version,
        severity,
        ..
    } = finding;
    let fix = finding
        .fixed
        .as_ref()
        .map(|it| format!("It is fixed in {it}."));
    let fix = fix.as_deref().unwrap_or("It has no fix.");
    let mut result = json!({
        "ruleId": id,
        "level": rating(*severity).0,
        "message": message(&format!("{package} {version} in {target} has {id} ({severity}). {fix}")),
        "locations": [{
            "physicalLocation": { "artifactLocation": { "uri": sbom::FILE_NAME }, "region": { "startLine": 1 } },
        }],
        "partialFingerprints": { "finding/v1": digest::of_bytes(format!("{target} {id} {package} {version}")) },
    });
    if let Some(is_new) = finding.new {
        result["baselineState"] = if is_new { "new" } else { "unchanged" }.into();
    }
    if let Some(excuse) = finding.exception.as_ref().filter(|it| !it.expired) {
        let justification = format!("Until {}: {}", excuse.expires, excuse.reason);
        result["suppressions"] = json!([{ "kind": "external", "justification": justification }]);
    }
    result
}
