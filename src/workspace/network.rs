//! `[network]` as written: how downloads leave a company, and where a local guest may go.

use super::values::{At, RelativePath, Variable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Lists add up over all manifests. Of other values, the last wins.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NetworkEntry {
    /// Hosts that a local guest may reach: `HOST` (ports 80 and 443), `HOST:PORT` or `*.DOMAIN`.
    pub allow: Vec<At<String>>,
    /// Hosts that it may not reach, although `allow` lists them.
    pub deny: Vec<At<String>>,
    /// `http://HOST:PORT`. On the host, `http_proxy` and `https_proxy` win over it.
    pub proxy: Option<At<String>>,
    /// Hosts and domains that are reached without the proxy.
    pub no_proxy: Vec<String>,
    /// PEM files of the workspace that the host and each guest also trust.
    pub ca_certificates: Vec<At<RelativePath>>,
    /// The start of a URL or image name, and what replaces it when downloading.
    pub mirrors: BTreeMap<String, At<String>>,
    /// The start of an apt source, and its address at the lock's `{snapshot}`.
    pub snapshots: BTreeMap<String, At<String>>,
    /// A secret variable of the host that holds a Docker `config.json`. A guest on Azure gets
    /// its registry logins only this way.
    pub registry_logins: Option<Variable>,
    /// What stays on the image. By default, nothing.
    pub keep: Vec<Kept>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Kept {
    CaCertificates,
    Mirrors,
}
