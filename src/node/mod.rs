//! What Azure takes to make a node of an image: custom data, and the extension's command.

pub mod config;
pub mod fields;
pub mod hotfix;
mod linux;
pub mod windows;

use crate::plan::Plan;
use crate::report::{Problem, redact};
use crate::workspace::manifest::Family;
use anyhow::Result;
use config::NodeConfig;
use fields::Token;
use hotfix::Hotfix;

/// Where a Linux image has its provisioning scripts.
pub const HOME: &str = "/opt/azure/containers";
/// The name of the token's variable, on the host and on a node.
pub const TOKEN_VARIABLE: &str = "BOOTSTRAP_TOKEN";
/// Azure's limit, before base64.
pub const MOST_CUSTOM_DATA_BYTES: usize = 65_535;

pub struct Provisioning {
    /// Holds no secret: Azure does not protect it.
    pub custom_data: String,
    /// For the Custom Script Extension's protected settings. It holds the token.
    pub command: String,
}

impl Provisioning {
    pub fn new(
        plan: &Plan,
        config: &NodeConfig,
        token: &Token,
        hotfix: Option<&Hotfix>,
    ) -> Result<Self> {
        redact::register(&token.0);
        if config.cluster.is_none() {
            let problem = Problem::new(format!(
                "the node config `{}` names no cluster",
                config.name
            ));
            return Err(problem
                .help("add `[cluster]` with `server` and `ca`")
                .into());
        }
        let made = match plan.target.family {
            Family::Linux => linux::provisioning(plan, config, token, hotfix)?,
            Family::Windows => windows::provisioning(config, token, hotfix)?,
        };
        let size = made.custom_data.len();
        if size > MOST_CUSTOM_DATA_BYTES {
            let message = format!(
                "the custom data has {size} bytes, and Azure takes at most {MOST_CUSTOM_DATA_BYTES}"
            );
            return Err(Problem::new(message)
                .help("put large certificates and scripts in a new image")
                .into());
        }
        Ok(made)
    }
}
