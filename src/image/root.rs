//! The label of a root's OCI image: all that `vhd machine` needs, so that a host needs no workspace.

use crate::report::Problem;
use crate::workspace::machine::Machine;
use crate::workspace::node::NodeComponents;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const LABEL: &str = "vhd.machine";
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Label {
    pub format: u32,
    pub target: String,
    pub image_version: String,
    /// Of its files, unpacked.
    pub bytes: u64,
    /// The provisioner's `command`, `config` and `components`.
    pub command: String,
    pub config: String,
    pub needs: NodeComponents,
    /// Names and versions.
    pub components: Vec<(String, String)>,
    /// The lines of the files that are mapped to `modules-load.d` and `sysctl.d`.
    pub modules: Vec<String>,
    pub sysctls: Vec<String>,
    pub machine: Machine,
}

/// Reads JSON of this `FORMAT`. `name` is for errors.
pub fn decode<T: for<'a> Deserialize<'a>>(text: &str, name: &str) -> Result<T, Problem> {
    let damaged = |error| Problem::new(format!("{name} is damaged: {error}"));
    let value: Value = serde_json::from_str(text).map_err(damaged)?;
    if value["format"].as_u64() > Some(FORMAT.into()) {
        let problem = Problem::new(format!("{name} was written by a later release"));
        return Err(problem.help("upgrade `vhd`"));
    }
    serde_json::from_value(value).map_err(damaged)
}
