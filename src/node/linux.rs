//! Custom data and the command for a Linux node. `parts/linux/node/` is the other side.

use super::config::NodeConfig;
use super::fields::Token;
use super::hotfix::Hotfix;
use super::{HOME, Provisioning, TOKEN_VARIABLE};
use crate::host::digest;
use crate::plan::Plan;
use crate::workspace::node::CustomData;
use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub fn provisioning(
    plan: &Plan,
    config: &NodeConfig,
    token: &Token,
    hotfix: Option<&Hotfix>,
) -> Result<Provisioning> {
    let mut json = config.to_json();
    let mut files = Vec::new();
    if let Some(hotfix) = hotfix {
        let archive = hotfix.archive()?;
        json["hotfix"] = json!({
            "sku": hotfix.sku,
            "image_version": hotfix.image_version,
            "sha256": digest::of_bytes(&archive),
            "remove": hotfix.removed,
        });
        files.push(("hotfix.tar.gz", archive));
    }
    // Last, because the launcher takes it as the sign that all has arrived.
    files.push(("node-config.json", json.to_string().into_bytes()));
    let files = files
        .iter()
        .map(|(name, bytes)| (format!("{HOME}/{name}"), BASE64_STANDARD.encode(bytes)));
    let seconds = config.timeout_seconds();
    Ok(Provisioning {
        custom_data: match plan.settings.node.custom_data {
            CustomData::CloudInit => cloud_config(files),
            CustomData::Ignition => ignition(files),
        },
        // After `exec`, no process has the token on its command line.
        command: format!(
            "export {TOKEN_VARIABLE}={}; exec {HOME}/provision_start.sh --timeout {seconds}",
            token.0
        ),
    })
}

fn cloud_config(files: impl Iterator<Item = (String, String)>) -> String {
    let entry = |(path, content)| json!({ "path": path, "permissions": "0600", "encoding": "b64", "content": content });
    format!(
        "#cloud-config\n{}\n",
        json!({ "write_files": files.map(entry).collect::<Value>() })
    )
}

fn ignition(files: impl Iterator<Item = (String, String)>) -> String {
    let entry = |(path, content)| {
        let source = format!("data:;base64,{content}");
        json!({ "path": path, "mode": 0o600, "overwrite": true, "contents": { "source": source } })
    };
    let files: Value = files.map(entry).collect();
    format!(
        "{}\n",
        json!({ "ignition": { "version": "3.4.0" }, "storage": { "files": files } })
    )
}
