//! What a manifest says about running a root as a machine. The root carries it, so its keys only grow.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Machine {
    /// A command in the machine that succeeds if it works as a node, and otherwise prints why not.
    /// With the variable `NODE_MUST_BE_READY`, it makes no allowance for what the cluster has yet to bring.
    pub health: String,
    /// The absolute paths that hold the node's identity. An upgrade copies them to the new side.
    pub keep: Vec<String>,
    /// A command that runs in the root, on the host's network, before the first start.
    pub survey: String,
    /// A command that runs there at a reset, with what `survey` printed as its input.
    pub clean_up: String,
    /// TCP ports that nothing on the host may be listening on.
    pub ports: Vec<u16>,
    /// The text of the machine's `.nspawn` file.
    pub nspawn: String,
    /// The text of a drop-in for its `systemd-nspawn@.service`.
    pub service: String,
}
