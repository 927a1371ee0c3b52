//! A node config: the TOML that a user writes, and the JSON of it that a node reads.

use super::azure::Azure;
use super::certificates;
use super::fields::{
    ConfigName, ImageName, KubeletFlag, KubernetesVersion, LabelKey, LabelValue, MirrorUrl,
    NodeName, Registry, ServerUrl, Taint,
};
use crate::host::files;
use crate::plan::Plan;
use crate::report::{self, Origin, Problem, Source, redact};
use crate::workspace::document::{decode_table, has_format, parse_table};
use crate::workspace::manifest::Family;
use crate::workspace::node::NodeComponents;
use crate::workspace::values::{At, Text};
use anyhow::Result;
use ipnet::IpNet;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::path::Path;
use std::sync::{Arc, LazyLock};
use toml::Spanned;

pub const FORMAT: i64 = 1;
/// Of the JSON, if it has `azure`: an image that would ignore that must refuse it.
const FORMAT_WITH_AZURE: i64 = 2;
const FORMAT_WITH_IMAGES: i64 = 3;
pub const SECRET_VARIABLE: &str = "NODE_CLIENT_SECRET";

/// With its certificates read.
#[derive(Clone, Debug)]
pub struct NodeConfig {
    /// Names a pre-provisioned image.
    pub name: String,
    pub timeout_minutes: u16,
    pub base: Base<String>,
    pub node: Node,
    /// A bake and `vhd test` need none.
    pub cluster: Option<Cluster<String>>,
    pub azure: Option<Azure>,
    /// Where `kubernetes_version` and `[azure]` were written.
    origins: [Option<Origin>; 2],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "format")]
    _format: i64,
    name: Option<ConfigName>,
    timeout_minutes: Option<NonZeroU16>,
    base: Base<At<String>>,
    #[serde(default)]
    node: Node,
    cluster: Option<Cluster<At<String>>>,
    azure: Option<Azure>,
}

/// What the base phase applies, and so all that a bake depends on. `C` is a certificate, or its path.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Base<C> {
    pub kubernetes_version: KubernetesVersion,
    #[serde(default)]
    pub network_plugin: NetworkPlugin,
    #[serde(default = "Vec::new")]
    pub trusted_cas: Vec<C>,
    #[serde(default)]
    pub registry_mirrors: BTreeMap<Registry, MirrorUrl>,
    /// To pull before kubelet starts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<ImageName>,
    /// For hooks.
    #[serde(default)]
    pub values: BTreeMap<String, Text>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum NetworkPlugin {
    /// Pods get addresses from the node's pod CIDR.
    #[default]
    Bridge,
    /// The cluster installs its own.
    None,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Node {
    /// By default the machine's host name.
    pub name: Option<NodeName>,
    pub labels: BTreeMap<Spanned<LabelKey>, LabelValue>,
    pub taints: Vec<Taint>,
    /// Merged into the `KubeletConfiguration`.
    pub kubelet: Map<String, Value>,
    pub kubelet_flags: Vec<KubeletFlag>,
    /// For hooks.
    pub values: BTreeMap<String, Text>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Cluster<C> {
    pub server: ServerUrl,
    pub ca: C,
    pub dns: Option<IpAddr>,
    /// With `bridge`, what pods send to these is not masqueraded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_cidrs: Option<Vec<IpNet>>,
}

impl NodeConfig {
    const DEFAULT_TIMEOUT_MINUTES: u16 = 15;

    /// With defaults for the rest.
    pub fn with_base(base: Base<String>) -> Self {
        Self {
            name: "default".to_owned(),
            timeout_minutes: Self::DEFAULT_TIMEOUT_MINUTES,
            base,
            node: Node::default(),
            cluster: None,
            azure: None,
            origins: [None, None],
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let source = files::read_text(path, &path.display().to_string())?;
        let written = parse(&source)?;
        let certificates = |file: &At<String>| {
            certificates::read(&path.with_file_name(&**file))
                .map_err(|problem| problem.at(&source.at(file.span())))
        };
        let base = written.base;
        let trusted_cas: Result<Vec<_>, _> = base.trusted_cas.iter().map(certificates).collect();
        let cluster = written.cluster.map(
            |Cluster {
                 server,
                 ca,
                 dns,
                 pod_cidrs,
             }| {
                certificates(&ca).map(|ca| Cluster {
                    server,
                    ca: ca.concat(),
                    dns,
                    pod_cidrs,
                })
            },
        );
        Ok(Self {
            name: written.name.map_or_else(|| name_from(path), Ok)?.0,
            timeout_minutes: written
                .timeout_minutes
                .map_or(Self::DEFAULT_TIMEOUT_MINUTES, NonZeroU16::get),
            base: Base {
                kubernetes_version: base.kubernetes_version,
                network_plugin: base.network_plugin,
                trusted_cas: trusted_cas?.concat(),
                registry_mirrors: base.registry_mirrors,
                images: base.images,
                values: base.values,
            },
            node: written.node,
            cluster: cluster.transpose()?,
            azure: written.azure,
            origins: ["kubernetes_version", "azure"].map(|key| Some(place_of(&source, key))),
        })
    }

    pub fn require_suitable(&self, family: Family) -> Result<(), Problem> {
        if family == Family::Windows && !self.base.images.is_empty() {
            let message = format!(
                "the node config `{}` has `base.images`, which is for Linux",
                self.name
            );
            return Err(Problem::new(message).help("list them in `components.json`"));
        }
        if family == Family::Linux || self.base.network_plugin == NetworkPlugin::None {
            return Ok(());
        }
        let name = &self.name;
        Err(Problem::new(format!(
            "the node config `{name}` asks for the `bridge` network plugin, which Windows lacks"
        ))
        .help("set `network_plugin = \"none\"` under `[base]`, and let the cluster install one"))
    }

    /// For a bake, which nothing of a real node or cluster may reach.
    pub fn base_alone(&self) -> Self {
        Self {
            node: Node::default(),
            cluster: None,
            azure: None,
            ..self.clone()
        }
    }

    /// `has` are the names and versions of the image's components.
    pub fn require_components(&self, plan: &Plan, has: &[(&str, &str)]) -> Result<(), Problem> {
        self.require_among(&plan.provisioner.entry.components, &plan.target.name, has)
    }

    pub fn require_among(
        &self,
        needs: &NodeComponents,
        target: &str,
        has: &[(&str, &str)],
    ) -> Result<(), Problem> {
        let NodeComponents { kubelet, acr } = needs;
        let versions_of = |names: &[String]| -> Vec<&str> {
            let named = has
                .iter()
                .filter(|(name, _)| names.iter().any(|it| it == name));
            static DIGITS: LazyLock<Regex> = LazyLock::new(|| report::pattern(r"\d+\.\d+(\.\d+)?"));
            named
                .map(|(_, version)| DIGITS.find(version).map_or(*version, |it| it.as_str()))
                .collect()
        };
        let refuse = |origin: &Option<Origin>, message: String| Problem {
            origin: origin.clone(),
            ..Problem::new(message)
        };
        let (wanted, kubelets) = (&self.base.kubernetes_version.0, versions_of(kubelet));
        let fits = |version: &&str| format!("{version}.").starts_with(&format!("{wanted}."));
        if !kubelets.is_empty() && !kubelets.iter().any(fits) {
            let message = format!(
                "`{target}` has no Kubernetes {wanted}; it has: {}",
                kubelets.join(", ")
            );
            let help = "if the image was built with `--kubernetes-version` or `--local`, give the same here";
            return Err(refuse(&self.origins[0], message).help(help));
        }
        if self.azure.as_ref().is_some_and(Azure::wants_acr)
            && let Some(name) = acr.first().filter(|_| versions_of(acr).is_empty())
        {
            let message = format!("`{target}` has no credential provider for ACR");
            let help =
                format!("give it the component `{name}`, or set `acr = false` under `[azure]`");
            return Err(refuse(&self.origins[1], message).help(help));
        }
        Ok(())
    }

    pub fn timeout_seconds(&self) -> u32 {
        u32::from(self.timeout_minutes) * 60
    }

    /// What a node's scripts read. It holds no secret.
    pub fn to_json(&self) -> Value {
        let mut json = json!({ "format": FORMAT, "timeout_seconds": self.timeout_seconds(), "base": self.base, "node": self.node, "cluster": self.cluster });
        if let Some(azure) = &self.azure {
            json["format"] = json!(FORMAT_WITH_AZURE);
            json["azure"] = azure.to_json();
        }
        if !self.base.images.is_empty() {
            json["format"] = json!(FORMAT_WITH_IMAGES);
        }
        json
    }
}

fn parse(source: &Arc<Source>) -> Result<Written, Problem> {
    // An error quotes its line, and a token is the likeliest thing to be pasted by mistake.
    for token in report::pattern(r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b").find_iter(&source.text) {
        redact::register(token.as_str());
    }
    let secret = r#"(?im)^[^#\n]*?(aad_?client\w*(?:password|secret)|^\s*client_secret)["']?\s*=\s*["']([^"'\n]+)"#;
    let has_azure = report::pattern(r"(?m)^\s*\[?azure\b").is_match(&source.text);
    let refuse_secret = |value: &str, at| {
        redact::register(value);
        let problem = Problem::new(
            "a node config may hold no secret, since any process on a node can read it",
        );
        let help = format!(
            "set `service_principal` under `[azure]`, and give its secret in `{SECRET_VARIABLE}`"
        );
        Err(problem.at(&at).help(help))
    };
    // Before the text is parsed, since an error would quote it.
    if let Some(found) = report::pattern(secret)
        .captures(&source.text)
        .filter(|_| has_azure)
    {
        return refuse_secret(
            &found[2],
            source.at(found.get(1).map_or(0..0, |it| it.range())),
        );
    }
    if !has_format(source, FORMAT)? {
        let problem = Problem::new("the node config does not say its format").at(&source.at(0..0));
        return Err(problem.help(format!("add `format = {FORMAT}` as its first line")));
    }
    let written: Written = decode_table(parse_table(source)?, source)?;
    if let Some((key, value)) = written.azure.as_ref().and_then(|it| it.extra_secret()) {
        let at = source.text.find(key).unwrap_or_default();
        return refuse_secret(value, source.at(at..at + key.len()));
    }
    if let Some(key) = written
        .node
        .labels
        .keys()
        .find(|key| key.get_ref().is_reserved())
    {
        return Err(Problem::new(format!(
            "a node may not give itself the label `{}`",
            key.get_ref().0
        ))
        .at(&source.at(key.span()))
        .help("use a prefix of your own, or `node.kubernetes.io/`"));
    }
    if written
        .azure
        .as_ref()
        .is_some_and(|it| it.identity.is_some() && it.service_principal.is_some())
    {
        let problem = Problem::new("`[azure]` takes one of `identity` and `service_principal`");
        return Err(problem.at(&place_of(source, "service_principal")));
    }
    Ok(written)
}

/// The first line that has `key` outside a comment.
fn place_of(source: &Arc<Source>, key: &str) -> Origin {
    let keys = report::pattern(r"(?m)#.*$|(\w+)[ \t]*[\].=]");
    let mut keys = keys.captures_iter(&source.text).filter_map(|it| it.get(1));
    source.at(keys
        .find(|it| it.as_str() == key)
        .map_or(0..0, |it| it.range()))
}

fn name_from(path: &Path) -> Result<ConfigName, Problem> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    ConfigName::try_from(stem.replace(' ', "-")).map_err(|expected| {
        Problem::new(format!("`{stem}` cannot name a node config: {expected}"))
            .help("set `name` in it")
    })
}
