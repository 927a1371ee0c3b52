//! What a manifest says about nodes, and about checking a finished image.

use super::condition::When;
use super::values::{At, Name, RelativePath, Text, Variable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The oldest that has all that we use, since an Ignition refuses one newer than itself.
pub const IGNITION_SPEC: &str = "3.3.0";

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

/// A target takes the last entry that applies to it, whole. With none, it takes builtin's.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ProvisionerEntry {
    /// What the Custom Script Extension runs: a template with `{{token}}`, `{{timeout_seconds}}` and
    /// `{{client_secret}}`, which may be empty.
    pub command: String,
    /// What runs the base phase alone, for `vhd node --bake`: a template with `{{timeout_seconds}}`.
    #[serde(skip_serializing)]
    pub bake_command: Option<String>,
    /// Where custom data puts the node config, as JSON. Linux needs this or `custom_data`.
    pub config: Option<String>,
    /// A template in the workspace, for the whole of the custom data.
    pub custom_data: Option<RelativePath>,
    /// The folder of its scripts on the image. A Windows build also gives them as a zip.
    pub scripts: Option<String>,
    /// Whether `command` applies the hotfix that `vhd node --hotfix` puts in the node config.
    #[serde(default)]
    pub hotfixes: bool,
    /// A file that `command` leaves, in the format of `provision.json`.
    pub result: Option<String>,
    /// A command that waits for provisioning, and then prints and exits as `command` did.
    pub wait: Option<String>,
    /// What its scripts and its result call the phases.
    #[serde(default)]
    pub phases: ByPhase,
    /// The file that a bake leaves, and the one that provisioning a node leaves.
    #[serde(default)]
    pub markers: ByPhase,
    /// Secrets that a bake gets in place of a real node's: templates with `{{random}}`.
    #[serde(default)]
    pub canaries: BTreeMap<Variable, String>,
    /// A command that prints the name of a cached image, which `vhd test --join` runs as a pod.
    pub pod_image: Option<String>,
    /// The custom data joins by itself, so `vhd test --join` runs the checks on a first boot without it.
    #[serde(default)]
    pub joins_at_boot: bool,
    /// A Bash script that `vhd test --join` runs on the checked machine before a node joins, with
    /// `ADMIN_KUBECONFIG`, `CLUSTER_SERVER` and `BOOTSTRAP_TOKEN`.
    pub prepare_cluster: Option<RelativePath>,
    /// The components that a node config depends on, so that a mistake is found before a node starts.
    #[serde(default)]
    pub components: NodeComponents,
    /// Which targets get it; all, if left out.
    #[serde(skip_serializing)]
    pub when: Option<At<When>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ByPhase {
    /// For the phase that a bake runs, and that a node from a baked image skips.
    pub base: Option<String>,
    /// For the phase that every node runs.
    pub node: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NodeComponents {
    /// One of these must have the config's `kubernetes_version`, if the image has any of them.
    pub kubelet: Vec<String>,
    /// The image needs one of these if the config's `[azure]` asks for `acr`.
    pub acr: Vec<String>,
}

/// Has exactly one of `script` and `run`. It passes by exiting with 0.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckEntry {
    /// A check with the name of one of builtin's takes its place.
    pub name: At<Name>,
    /// A script in the workspace, run as root. Each line `ok NAME`, `not ok NAME: WHY` or
    /// `skip NAME: WHY` that it prints is reported as a check of its own.
    pub script: Option<At<RelativePath>>,
    /// Bash, written in place. Any failing command fails the check.
    pub run: Option<At<String>>,
    /// Variables for the script.
    #[serde(default)]
    pub env: BTreeMap<Variable, Text>,
    /// It also runs in the build, just before generalisation, and fails the build if it fails.
    #[serde(default)]
    pub in_build: bool,
    /// It runs only with `--join`, on the node, while its pod is running.
    #[serde(default)]
    pub on_node: bool,
    /// It needs the image's own kernel, so `vhd test --native` skips it.
    #[serde(default)]
    pub needs_kernel: bool,
    /// It disturbs no other check, so on Linux it runs at the same time as its neighbours that have this too.
    #[serde(default)]
    pub side_by_side: bool,
    /// Which targets get it; all, if left out.
    pub when: Option<At<When>>,
}
