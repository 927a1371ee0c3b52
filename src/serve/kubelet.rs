//! A request's labels, flags and settings for kubelet, as a node config's `[node]`.

use super::fields;
use super::request::{Field, Kind, Request};
use crate::node::config::Node;
use crate::node::fields::{KubernetesVersion, LabelKey};
use crate::workspace::manifest::Family;
use anyhow::Result;
use serde::Deserialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::net::IpAddr;
use toml::Spanned;

const POOL_LABELS: [&str; 2] = ["agentpool", "kubernetes.azure.com/agentpool"];
const SERVING_LABEL: &str = "kubernetes.azure.com/kubelet-serving-ca";
/// AgentBaker pastes a Windows node's flags into PowerShell, where this is an empty value.
const EMPTY_IN_POWERSHELL: &str = r#""""""#;

/// `kubelet.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rules {
    dropped: Vec<String>,
    own: BTreeMap<String, Vec<String>>,
    acr: BTreeMap<String, Vec<String>>,
    custom: BTreeMap<String, Custom>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Custom {
    kind: Kind,
    setting: String,
    flag: String,
    /// A feature gate that it needs.
    gate: Option<String>,
    #[serde(default)]
    on_windows: bool,
    #[serde(default)]
    is_megabytes: bool,
}

#[derive(Default)]
pub struct Kubelet {
    pub node: Node,
    pub dns: Option<IpAddr>,
    pub wants_acr: bool,
    pub has_cloud_provider: bool,
}

impl Rules {
    pub fn new() -> Result<Self> {
        Ok(toml::from_str(include_str!("kubelet.toml"))?)
    }

    pub fn read(
        &self,
        request: &Request,
        family: Family,
        version: Option<&KubernetesVersion>,
    ) -> Kubelet {
        let mut kubelet = Kubelet::default();
        let pool = request.at("AgentPoolProfile");
        let name = pool.at("name");
        for key in POOL_LABELS.iter().filter(|_| !name.text().is_empty()) {
            kubelet.label(&name, key, name.text());
        }
        for (key, field) in pool.at("customNodeLabels").entries() {
            kubelet.label(&field, key, field.text());
        }
        let replaced = self.read_custom(&pool.at("customKubeletConfig"), family, &mut kubelet);
        let minor = version.and_then(|it| it.0.split('.').nth(1)?.parse().ok());
        for (flag, field) in request.at("KubeletConfig").entries() {
            let value = Some(field.text()).filter(|it| *it != EMPTY_IN_POWERSHELL);
            let value = value.unwrap_or_default();
            let is_gone = flag == "--streaming-connection-idle-timeout" && minor >= Some(34_u32);
            if is_gone || replaced.contains(&flag) || self.dropped.iter().any(|it| it == flag) {
                continue;
            }
            let Some(usual) = self.own.get(flag).or(self.acr.get(flag)) else {
                kubelet.flag(&field, flag, value);
                continue;
            };
            kubelet.wants_acr |= self.acr.contains_key(flag);
            let is_usual = |usual: &String| match family {
                Family::Linux => usual == value,
                Family::Windows => usual.eq_ignore_ascii_case(value),
            };
            if !usual.iter().any(is_usual) {
                field.refuse(
                    "provisioning sets this itself, so give AgentBaker's usual value or none",
                );
            }
        }
        kubelet
    }

    /// Returns the flags that these settings replace, since a flag would win over them.
    fn read_custom(&self, custom: &Field<'_>, family: Family, kubelet: &mut Kubelet) -> Vec<&str> {
        let (settings, mut replaced) = (&mut kubelet.node.kubelet, Vec::new());
        for (name, rule) in &self.custom {
            let applies = family == Family::Linux || rule.on_windows;
            let Some(value) = custom.at(name).given(rule.kind).filter(|_| applies) else {
                continue;
            };
            let value = match (rule.is_megabytes, family) {
                (true, Family::Linux) => json!(format!("{value}M")),
                (true, Family::Windows) => json!(format!("{value}Mi")),
                (false, _) => value.clone(),
            };
            settings.insert(rule.setting.clone(), value);
            if let Some(gate) = &rule.gate {
                settings.entry("featureGates").or_insert(json!({}))[gate] = json!(true);
            }
            replaced.push(rule.flag.as_str());
        }
        replaced
    }
}

impl Kubelet {
    fn label(&mut self, field: &Field<'_>, key: &str, value: &str) {
        let key: Option<LabelKey> = field.narrow(key);
        if key.as_ref().is_some_and(LabelKey::is_reserved) {
            field.refuse("a node may not give itself a label of Kubernetes' own");
        }
        if let Some((key, value)) = key.zip(field.narrow(value)) {
            self.node.labels.insert(Spanned::new(0..0, key), value);
        }
    }

    fn flag(&mut self, field: &Field<'_>, flag: &str, value: &str) {
        let items = || value.split(',').map(str::trim).filter(|it| !it.is_empty());
        match flag {
            "--hostname-override" => self.node.name = field.optional(),
            "--register-with-taints" => {
                self.node.taints = items().filter_map(|it| field.narrow(it)).collect();
            }
            "--node-labels" => {
                for (key, value) in items().map(|it| it.split_once('=').unwrap_or((it, ""))) {
                    self.label(field, key, value);
                }
            }
            "--cluster-dns" if value.parse::<IpAddr>().is_ok() => self.dns = value.parse().ok(),
            "--cloud-provider" if ["", "external"].contains(&value) => {
                self.has_cloud_provider = !value.is_empty();
            }
            "--cloud-provider" => field.refuse("kubelet has only the provider `external`"),
            "--pod-infra-container-image" if fields::is_usual_pause_image(value) => {}
            "--pod-infra-container-image" => {
                field.refuse("a node uses the pause image of its image")
            }
            "--enforce-node-allocatable" if value.contains("-reserved") => {
                field.refuse("provisioning makes no cgroups for the reserved resources");
            }
            // kubelet has no such flag.
            "--node-status-report-frequency" => self.set("nodeStatusReportFrequency", json!(value)),
            // A flag may hold no `*`.
            "--allowed-unsafe-sysctls" => self.set("allowedUnsafeSysctls", items().collect()),
            "--feature-gates" => {
                let gates = items().filter(|gate| !gate.starts_with("DynamicKubeletConfig="));
                let gates = Vec::from_iter(gates).join(",");
                if !gates.is_empty() {
                    self.pass(field, flag, &gates);
                }
            }
            "--rotate-server-certificates" if value == "true" => {
                self.label(field, SERVING_LABEL, "cluster");
                self.pass(field, flag, value);
            }
            // Otherwise `--kubeconfig=a` could be the key.
            _ if flag.contains('=') => field.fault("has `=` in its key"),
            _ => self.pass(field, flag, value),
        }
    }

    fn set(&mut self, setting: &str, value: serde_json::Value) {
        self.node.kubelet.insert(setting.to_owned(), value);
    }

    fn pass(&mut self, field: &Field<'_>, flag: &str, value: &str) {
        let narrow = field.narrow(&format!("{flag}={value}"));
        self.node.kubelet_flags.extend(narrow);
    }
}
