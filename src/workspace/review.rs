//! `[review]` as written: what `vhd lint` and `vhd diff` know about the product.

use super::values::At;
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeMap;

/// Lists add up over all manifests. Builtin's apply even where a workspace does not extend it.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReviewEntry {
    /// Globs of components whose every change is a high risk. An image goes by the last
    /// part of its name.
    pub high_risk: Vec<At<String>>,
    /// By component, the versions that clusters still ask for, whole or as far as `1.33`.
    /// `vhd diff` fails when a target loses its last match.
    pub still_requested: BTreeMap<String, Vec<String>>,
    /// By OS, the package programs that it has. An OS that is not here is not checked.
    pub package_programs: BTreeMap<String, Vec<String>>,
    /// Globs of variables and keys that hold a secret or a node's identity. Names are compared
    /// in lower case, with letters and digits only.
    pub secret_names: Vec<At<String>>,
    /// Globs of paths on a node that hold a secret or its identity, with `/` on Windows too.
    pub secret_paths: Vec<At<String>>,
    /// Findings to accept in files that cannot hold a `vhd-waive` comment.
    pub waive: Vec<At<WaiveEntry>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WaiveEntry {
    /// A rule of `vhd lint`.
    pub rule: String,
    /// A path in the workspace, or a glob.
    pub file: At<String>,
    /// Why the finding does not matter.
    pub reason: String,
}
