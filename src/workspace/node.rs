//! What a manifest says about nodes, and about checking a finished image.

use super::condition::When;
use super::values::{At, Name, RelativePath, Text, Variable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NodeSettings {
    /// What reads custom data on a Linux image. By default, cloud-init.
    pub custom_data: CustomData,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
pub enum CustomData {
    #[default]
    CloudInit,
    Ignition,
}

/// Has exactly one of `script` and `run`. It passes by exiting with 0.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckEntry {
    /// A check with the name of one of builtin's takes its place.
    pub name: At<Name>,
    /// A script in the workspace, run as root. Each line `ok NAME` or `not ok NAME: WHY` that it
    /// prints is reported as a check of its own.
    pub script: Option<At<RelativePath>>,
    /// Bash, written in place. Any failing command fails the check.
    pub run: Option<String>,
    /// Variables for the script.
    #[serde(default)]
    pub env: BTreeMap<Variable, Text>,
    /// Which targets get it; all, if left out.
    pub when: Option<At<When>>,
}
