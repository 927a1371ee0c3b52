//! The result of a scan, as its JSON has it. Later releases only add keys.

use crate::workspace::scan::Severity;
use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};

pub const JSON_NAME: &str = "scan.json";
pub const SARIF_NAME: &str = "scan.sarif";

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub target: String,
    pub image_version: String,
    pub sbom_sha256: String,
    pub scanned_at: DateTime<Utc>,
    pub scanner: String,
    pub scanner_version: String,
    pub database_built_at: DateTime<Utc>,
    pub os_packages_scanned: usize,
    pub go_modules_scanned: usize,
    pub gate: Gate,
    pub passed: bool,
    /// Why it did not pass.
    pub failures: Vec<String>,
    /// The most severe come first.
    pub findings: Vec<Finding>,
    pub excepted: Vec<Finding>,
    pub since: Option<Comparison>,
    pub not_scanned: Vec<Caveat>,
    pub uncertain: Vec<Caveat>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Gate {
    pub fail_on: Option<Severity>,
    pub only_fixed: bool,
    pub only_new: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub aliases: Vec<String>,
    pub package: String,
    pub version: String,
    pub severity: Severity,
    /// The version that has the fix, if there is one.
    pub fixed: Option<String>,
    /// `deb`, `rpm` or `golang`.
    pub ecosystem: String,
    /// What the advisory is filed under.
    pub source: String,
    /// The programs that have a Go module.
    pub paths: Vec<String>,
    pub url: Option<String>,
    /// Null unless there is a comparison.
    pub new: Option<bool>,
    pub fails: bool,
    pub exception: Option<Excuse>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Excuse {
    pub reason: String,
    pub expires: NaiveDate,
    pub expired: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Comparison {
    pub target: String,
    pub image_version: String,
    pub new: Vec<Finding>,
    /// As the earlier build had them.
    pub fixed: Vec<Finding>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Caveat {
    pub kind: String,
    pub message: String,
    pub items: Vec<String>,
}

impl Caveat {
    pub fn new(kind: &str, message: impl Into<String>) -> Self {
        Self {
            kind: kind.to_owned(),
            message: message.into(),
            items: Vec::new(),
        }
    }

    /// There is none without items.
    pub fn about(
        kind: &str,
        message: &str,
        items: impl IntoIterator<Item = String>,
    ) -> Option<Self> {
        let items = Vec::from_iter(std::collections::BTreeSet::from_iter(items));
        (!items.is_empty()).then(|| Self {
            items,
            ..Self::new(kind, message)
        })
    }
}
