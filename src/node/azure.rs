//! A node config's `[azure]`, and the `azure.json` that it becomes.

use super::fields::{AzureName, Guid};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// It is serialised under the keys of `azure.json`.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields, rename_all(serialize = "camelCase"))]
pub struct Azure {
    pub tenant_id: Guid,
    pub subscription_id: Guid,
    pub resource_group: AzureName,
    pub location: AzureName,
    #[serde(default)]
    pub cloud: Cloud,
    #[serde(default)]
    pub vm_type: VmType,
    pub vnet_name: Option<AzureName>,
    pub vnet_resource_group: Option<AzureName>,
    pub subnet_name: Option<AzureName>,
    pub security_group_name: Option<AzureName>,
    pub security_group_resource_group: Option<AzureName>,
    pub route_table_name: Option<AzureName>,
    pub load_balancer_name: Option<AzureName>,
    /// The client id of a user-assigned identity.
    #[serde(rename(serialize = "userAssignedIdentityID"))]
    pub identity: Option<Guid>,
    /// That of a service principal, whose secret never passes through here.
    #[serde(rename(serialize = "aadClientId"))]
    pub service_principal: Option<Guid>,
    #[serde(skip_serializing)]
    pub acr: Option<bool>,
    /// More keys of `azure.json`, which win.
    #[serde(default, skip_serializing)]
    pub extra: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub enum Cloud {
    #[default]
    #[serde(rename = "AzurePublicCloud")]
    Public,
    #[serde(rename = "AzureUSGovernmentCloud")]
    UsGovernment,
    #[serde(rename = "AzureChinaCloud")]
    China,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum VmType {
    #[default]
    Vmss,
    VmssFlex,
    Standard,
}

impl Azure {
    pub fn wants_acr(&self) -> bool {
        self.acr.unwrap_or(true)
    }

    pub fn extra_secret(&self) -> Option<(&str, &str)> {
        let is_secret = crate::report::pattern("(?i)secret$|password$");
        let texts = self
            .extra
            .iter()
            .filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)));
        texts
            .filter(|(_, text)| !text.is_empty())
            .find(|(key, _)| is_secret.is_match(key))
    }

    /// As a node's scripts read it.
    pub fn to_json(&self) -> Value {
        let mut keys = json!(self).as_object().cloned().unwrap_or_default();
        keys.retain(|_, value| !value.is_null());
        let is_managed = self.service_principal.is_none();
        keys.insert("useManagedIdentityExtension".into(), json!(is_managed));
        keys.insert("useInstanceMetadata".into(), json!(true));
        keys.insert("loadBalancerSku".into(), json!("Standard"));
        keys.insert("maximumLoadBalancerRuleCount".into(), json!(250));
        keys.extend(self.extra.clone());
        json!({ "acr": self.wants_acr(), "cloud_config": keys })
    }
}
