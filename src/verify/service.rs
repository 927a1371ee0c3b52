//! Takes a node's data from a running `vhd serve`, as a control plane does.

use super::cluster::{Cluster, POD_CIDR};
use crate::builder::local::guest::Guest;
use crate::fetch::http::Client;
use crate::host::{self, files};
use crate::node::Provisioning;
use crate::plan::network::Network;
use crate::report::{Problem, redact};
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::path::Path;
use url::Url;

pub const TOKEN_VARIABLE: &str = "VHD_SERVE_TOKEN";
pub const BOOTSTRAP_ROUTE: &str = "/getnodebootstrapdata";

pub struct Service {
    url: Url,
    request: Map<String, Value>,
}

#[derive(Deserialize)]
struct Reply {
    #[serde(rename = "CustomData")]
    custom_data: String,
    #[serde(rename = "CSE")]
    command: String,
}

impl Service {
    pub fn new(address: &Url, request: &Path) -> Result<Self> {
        let source = files::read_text(request, &request.display().to_string())?;
        // Neither its lines nor serde's words are shown, since it may hold secrets.
        let request = serde_json::from_str(&source.text).map_err(|error| {
            let (name, line) = (&source.name, error.line());
            Problem::new(format!("`{name}` is not a JSON object: see line {line}"))
        })?;
        let mut url = address.clone();
        url.set_path(&format!(
            "{}{BOOTSTRAP_ROUTE}",
            address.path().trim_end_matches('/')
        ));
        Ok(Self { url, request })
    }

    pub(super) fn ask(&self, network: &Network, cluster: &Cluster) -> Result<Provisioning> {
        let mut request = Value::Object(self.request.clone());
        let own = json!({
            "KubeletClientTLSBootstrapToken": cluster.token,
            "ContainerService": { "properties": {
                "hostedMasterProfile": { "ipAddress": "127.0.0.1" },
                "certificateProfile": { "caCertificate": cluster.ca },
                "orchestratorProfile": { "kubernetesConfig": { "clusterSubnet": POD_CIDR } },
            } },
        });
        overlay(&mut request, &own);
        let token = host::variable(TOKEN_VARIABLE).inspect(|token| redact::register(token));
        let bearer = token.map(|token| format!("Bearer {}", token.trim()));
        let headers = Vec::from_iter(bearer.as_deref().map(|it| ("Authorization", it)));
        let post = Client::new(network)?.request(Method::POST, &self.url, &headers)?;
        let response = post.body(request.to_string()).send();
        let response = response.context("cannot reach the service")?;
        let (status, text) = (response.status(), response.text()?);
        ensure!(
            status.is_success(),
            "the service answers {status}:\n{}",
            redact::relay(text.trim_end())
        );
        let reply = serde_json::from_str(&text).ok().and_then(|reply: Reply| {
            let custom_data = BASE64_STANDARD.decode(reply.custom_data).ok()?;
            Some(Provisioning::given(
                String::from_utf8(custom_data).ok()?,
                reply.command,
            ))
        });
        reply.context("the service's reply lacks `CSE`, or `CustomData` as text in base64")
    }
}

/// Keys match in any letter case, as they do for the service.
fn overlay(old: &mut Value, new: &Value) {
    let (Some(old), Some(new)) = (old.as_object_mut(), new.as_object()) else {
        return old.clone_from(new);
    };
    for (key, value) in new {
        let spelt = old.keys().find(|it| it.eq_ignore_ascii_case(key));
        let spelt = spelt.unwrap_or(key).clone();
        overlay(old.entry(spelt).or_insert(Value::Null), value);
    }
}

/// A request cannot name a port, so the node asks 443, on which sshd lets only root listen.
pub(super) fn lead_https_to(port: u16, guest: &Guest) -> Result<()> {
    let relay = format!(
        "systemd-run --quiet --socket-property=ListenStream=127.0.0.1:443 \
         /usr/lib/systemd/systemd-socket-proxyd 127.0.0.1:{port}"
    );
    guest
        .as_root("lead port 443 to the cluster", "sh", &relay)
        .run()
}
