//! Custom data and the command for a Windows node. `parts/windows/provision/` is the other side.

use super::config::{NetworkPlugin, NodeConfig};
use super::fields::Token;
use super::hotfix::Hotfix;
use super::{Provisioning, TOKEN_VARIABLE};
use crate::packer::windows::{PROVISIONING, below_drive, zip_bytes};
use crate::report::Problem;
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

/// Windows has no cloud-init, so the custom data is the config itself.
pub fn provisioning(
    config: &NodeConfig,
    token: &Token,
    hotfix: Option<&Hotfix>,
) -> Result<Provisioning> {
    require_suitable(config)?;
    let mut json = config.to_json();
    if let Some(hotfix) = hotfix {
        let files = hotfix.changed.iter();
        let files = files.filter_map(|file| Some((below_drive(&file.to), file.content.clone()?)));
        json["hotfix"] = json!({
            "sku": hotfix.sku,
            "image_version": hotfix.image_version,
            "zip": BASE64_STANDARD.encode(zip_bytes(&files.collect())?),
            "remove": hotfix.removed,
        });
    }
    let (token, seconds) = (&token.0, config.timeout_seconds());
    Ok(Provisioning {
        custom_data: format!("{json}\n"),
        // For `cmd /C`, where a space before `&&` would join the value.
        command: format!(
            "set {TOKEN_VARIABLE}={token}&& powershell.exe -NoProfile -NonInteractive \
             -ExecutionPolicy Bypass -File {PROVISIONING}start.ps1 -TimeoutSeconds {seconds}"
        ),
    })
}

pub fn require_suitable(config: &NodeConfig) -> Result<(), Problem> {
    if config.base.network_plugin == NetworkPlugin::None {
        return Ok(());
    }
    let name = &config.name;
    Err(Problem::new(format!(
        "the node config `{name}` asks for the `bridge` network plugin, which Windows lacks"
    ))
    .help("set `network_plugin = \"none\"` under `[base]`, and let the cluster install one"))
}
