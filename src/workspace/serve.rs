//! `[serve]` as written: the names by which the callers of `vhd serve` know images.

use super::values::At;
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::BTreeMap;

/// Later values win, and `leave_out` and `ignore` add up. Builtin's apply even where a workspace
/// does not extend it, for the targets that it has.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServeEntry {
    /// By the name that requests use. An entry replaces an earlier one of its name, whole.
    pub distros: BTreeMap<String, At<DistroEntry>>,
    /// Names or globs of distros not to serve.
    pub leave_out: Vec<At<String>>,
    /// The keys that `SIGConfig.galleries` must have in each request for an image.
    pub required_galleries: Option<Vec<String>>,
    /// Fields of a request to pass over, where they would be refused. Name each as the refusal does.
    pub ignore: Vec<At<String>>,
}

/// Needs `target`, or else `gallery`, `definition` and `version`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DistroEntry {
    /// The target whose releases and provisioner it has. Without one, only the image routes know it.
    pub target: Option<String>,
    /// The key of its gallery in a request's `SIGConfig.galleries`. Without one, the caller brings
    /// an image of its own, and only the provisioner of `target` counts.
    pub gallery: Option<String>,
    /// With this, `gallery` is the gallery's own name, whatever a request says.
    pub resource_group: Option<String>,
    /// The image definition that replies name. By default, the target's.
    pub definition: Option<String>,
    /// The version to give in place of the latest. With a `target`, it must be one of its releases.
    pub version: Option<String>,
}
