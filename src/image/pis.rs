//! What `build.json` says of a pre-provisioned image.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pis {
    /// Of its node config.
    pub name: String,
    /// The settings that were baked.
    pub base: serde_json::Value,
    pub parent: Parent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Parent {
    pub definition: String,
    pub fingerprint: String,
    /// Of its VHD, if it was built locally.
    pub sha256: Option<String>,
    /// Of its gallery version, if it was built on Azure.
    pub id: Option<String>,
    /// Of the workspace that it was built from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}
