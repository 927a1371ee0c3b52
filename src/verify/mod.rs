//! `vhd test`: checks a finished image against its record, and has it join a cluster.

mod candidate;
mod cluster;
mod join;
mod local;
mod native;
mod outcome;
mod script;
pub mod service;
mod windows;

pub use outcome::{Check, Outcome};

use crate::azure::site::SiteArgs;
use crate::host::cancel;
use crate::image::artifact::Artifact;
use crate::node::config::NodeConfig;
use crate::plan::Plan;
use crate::plan::matrix::Matrix;
use crate::report::Problem;
use crate::workspace::settings::Platform;
use anyhow::Result;

/// How a test is to make a node of its machine.
pub struct Joining {
    pub config: Option<NodeConfig>,
    /// With the scripts that have changed since the image was built.
    pub hotfix: bool,
    /// It makes the node's data, in place of `config`.
    pub service: Option<service::Service>,
}

/// `plan` is today's, for the image's target and builder.
pub fn test(
    matrix: &Matrix<'_>,
    artifact: &Artifact,
    plan: &Plan,
    joining: Option<Joining>,
    is_native: bool,
    site: &SiteArgs,
) -> Result<Outcome> {
    let record = &artifact.record;
    if is_native || record.platform == Platform::Container {
        if joining.is_some() {
            let problem = Problem::new(
                "a root cannot `--join`, since its kubelet would run on this machine's kernel",
            );
            return Err(problem
                .help("use `vhd machine start` on a host that is meant for it")
                .into());
        }
        return native::test(matrix, artifact, plan);
    }
    let script = script::Script::new(matrix, record, plan)?;
    let Some(candidate) = &record.candidate else {
        let on_node = script::Script::for_node(matrix, record, plan)?;
        return local::test(artifact, plan, &script, joining, on_node.as_ref());
    };
    if joining.is_some() {
        return Err(Problem::new("only a local image can `--join` the test's cluster").into());
    }
    let azure = site.apply(&plan.settings.azure)?;
    cancel::watch()?;
    candidate::test(candidate, artifact, &azure, &script)
}
