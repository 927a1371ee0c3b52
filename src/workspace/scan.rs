//! `[scan]` as written: what fails `vhd scan`, and what is excepted.

use super::condition::When;
use super::values::At;
use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Later values win, and lists add up. Builtin's apply even where a workspace does not extend it.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ScanEntry {
    /// A finding of this severity or above fails the scan. By default none does.
    pub fail_on: Option<Severity>,
    /// Only a finding that has a fix can fail the scan.
    pub only_fixed: Option<bool>,
    /// An older database is refused. By default 5.
    pub max_database_age_days: Option<u16>,
    /// Findings to accept for a while.
    pub exception: Vec<At<ExceptionEntry>>,
    /// By component, its Go module. It is used where the SBOM lacks a program's build information.
    pub go_modules: BTreeMap<String, String>,
    /// The `ID`s in `os-release` of systems whose advisories leave out a package's epoch.
    pub advisories_without_epochs: Vec<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExceptionEntry {
    /// An advisory or an alias of it, or a glob. `unscanned-os` accepts an image whose OS cannot be scanned.
    pub id: At<String>,
    /// Only in this package, source package or Go module. It may be a glob.
    pub package: Option<At<String>>,
    /// Only if every program that has the Go module matches this glob.
    pub path: Option<At<String>>,
    /// Why the finding is accepted.
    pub reason: At<String>,
    /// The last day on which it holds, in UTC, as `YYYY-MM-DD`.
    #[schemars(with = "String")]
    pub expires: NaiveDate,
    /// Which targets it is for; all, if left out.
    pub when: Option<At<When>>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Deserialize,
    Serialize,
    JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Severity {
    Unknown,
    Negligible,
    Low,
    Medium,
    High,
    Critical,
}

serde_plain::derive_display_from_serialize!(Severity);
