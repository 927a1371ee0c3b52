//! A target's settings: the `[[set]]` rules that apply to it, merged, and then the defaults.

use super::{Capabilities, name_pattern};
use crate::report::{Origin, Problem};
use crate::workspace::Workspace;
use crate::workspace::azure::Azure;
use crate::workspace::declarations::Kind;
use crate::workspace::machine::Machine;
use crate::workspace::node::NodeSettings;
use crate::workspace::release::KubernetesRelease;
use crate::workspace::settings::{self as written, Bootstrap, CloudImage, DiskFormat, Platform};
use crate::workspace::target::Target;
use crate::workspace::values::{RelativePath, Text, Variable};
use anyhow::Result;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

pub const DEFAULT_DISK_GB: u16 = 30;

/// `workspace::settings` says what each means.
#[derive(Clone, Debug, Serialize)]
pub struct Settings {
    pub sku: String,
    pub definition: String,
    pub unsupported: Option<String>,
    pub disk_gb: u16,
    pub kubernetes: Option<Vec<Text>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<KubernetesRelease>,
    pub outputs: BTreeSet<DiskFormat>,
    pub platform: Platform,
    #[serde(skip)]
    pub refuses: BTreeMap<Kind, String>,
    #[serde(skip)]
    pub apt_sources: Option<Vec<String>>,
    pub env: BTreeMap<Variable, Text>,
    pub vars: BTreeMap<Variable, Text>,
    pub patch_level: Option<String>,
    pub windows_settings: Option<RelativePath>,
    #[serde(serialize_with = "with_every_key")]
    pub base: Option<Base>,
    pub local: Local,
    pub azure: Azure,
    pub node: NodeSettings,
    /// Only a container has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<Machine>,
}

/// A marketplace image.
#[derive(Clone, Debug, Serialize)]
pub struct Base {
    pub publisher: String,
    pub offer: String,
    pub sku: String,
    pub version: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Local {
    pub image: CloudImage,
    pub bootstrap: Bootstrap,
    pub memory_mb: u16,
    pub inspect: Option<bool>,
    pub layer_hours: u16,
}

impl Base {
    pub fn name(&self) -> String {
        format!("{}:{}:{}", self.publisher, self.offer, self.sku)
    }
}

fn with_every_key<S: Serializer>(base: &Option<Base>, to: S) -> Result<S::Ok, S::Error> {
    match base {
        Some(base) => base.serialize(to),
        None => written::Base::default().serialize(to),
    }
}

pub fn resolve(
    workspace: &Workspace,
    target: &Target,
    builder: &Capabilities,
) -> Result<(Settings, BTreeMap<String, Origin>)> {
    let mut merged = json!({});
    let mut origins = BTreeMap::new();
    let rules = workspace.documents.iter().flat_map(|doc| &doc.rules);
    for rule in rules.filter(|rule| target.matches(rule.when.as_ref(), builder.name)) {
        for assignment in &rule.assignments {
            *assignment.path.iter().fold(&mut merged, slot) = assignment.value.clone();
            origins.insert(assignment.path.join("."), assignment.origin.clone());
        }
    }
    let mut settings: written::Settings = serde_json::from_value(merged)?;
    // They belong to the plan's declarations, or to the lock.
    origins.retain(|name, _| {
        !["kernel_arguments", "apt_sources"].contains(&&**name) && !name.starts_with("refuses.")
    });
    let is_container = settings.container || settings.platform == Platform::Container;
    let outputs = match is_container {
        true => BTreeSet::from([DiskFormat::Oci]),
        false => outputs_of_disk(settings.outputs.take(), origins.get("outputs"))?,
    };

    let expand = |key: &str, value: &mut Option<String>, sku: &str| -> Result<(), Problem> {
        if let (Some(pattern), Some(origin)) = (value.as_mut(), origins.get(key)) {
            *pattern = name_pattern::expand(pattern, workspace, target, sku)
                .map_err(|problem| problem.at(origin))?;
        }
        Ok(())
    };
    expand("sku", &mut settings.sku, &target.name)?;
    let sku = settings.sku.get_or_insert(target.name.clone()).clone();
    let image = &mut settings.local.image;
    for (key, value) in [
        ("definition", &mut settings.definition),
        ("base.offer", &mut settings.base.offer),
        ("base.sku", &mut settings.base.sku),
        ("local.image.url", &mut image.url),
        ("local.image.checksums_url", &mut image.checksums_url),
    ] {
        expand(key, value, &sku)?;
    }
    image.url.take_if(|url| url.is_empty());
    for package in &mut settings.local.bootstrap.packages {
        let mut pattern = Some(package.clone());
        expand("local.bootstrap.packages", &mut pattern, &sku)?;
        *package = pattern.unwrap_or_default();
    }
    for (name, value) in &mut settings.vars {
        let mut pattern = Some(value.0.clone());
        expand(&format!("vars.{}", name.0), &mut pattern, &sku)?;
        value.0 = pattern.unwrap_or_default();
    }
    super::windows::apply_base(workspace, target, &mut settings, &mut origins)?;
    let settings = Settings {
        definition: settings.definition.unwrap_or(sku.clone()),
        unsupported: settings.unsupported.filter(|why| !why.is_empty()),
        disk_gb: settings.disk_gb.map_or(DEFAULT_DISK_GB, u16::from),
        kubernetes: settings.kubernetes,
        kubernetes_version: (settings.kubernetes_version)
            .map(|own| workspace.kubernetes_version.clone().unwrap_or(own)),
        outputs,
        platform: match is_container {
            true => Platform::Container,
            false => settings.platform,
        },
        refuses: settings.refuses,
        apt_sources: settings.apt_sources,
        env: settings.env,
        vars: settings.vars,
        patch_level: settings.patch_level,
        windows_settings: settings.windows_settings,
        base: complete_base(settings.base, target, &origins)?,
        local: Local {
            image: settings.local.image,
            bootstrap: settings.local.bootstrap,
            memory_mb: settings.local.memory_mb.map_or(2048, u16::from),
            inspect: settings.local.inspect,
            layer_hours: settings.local.layer_hours.unwrap_or(24),
        },
        azure: settings.azure,
        node: settings.node,
        machine: is_container.then_some(settings.machine),
        sku,
    };
    Ok((settings, origins))
}

fn outputs_of_disk(
    written: Option<Vec<DiskFormat>>,
    origin: Option<&Origin>,
) -> Result<BTreeSet<DiskFormat>, Problem> {
    let outputs = BTreeSet::from_iter(written.unwrap_or(vec![DiskFormat::Vhd]));
    let problem = if outputs.is_empty() {
        Problem::new("a build needs at least one output")
    } else if outputs.contains(&DiskFormat::Oci) {
        Problem::new("only a `container` is written as `oci`")
            .help("for a root, build a target with the feature `root`")
    } else {
        return Ok(outputs);
    };
    Err(Problem {
        origin: origin.cloned(),
        ..problem.help("list `vhd`, `qcow2` or both")
    })
}

/// A later table replaces an earlier value that was not one.
fn slot<'a>(table: &'a mut Value, key: &String) -> &'a mut Value {
    if !table.is_object() {
        *table = json!({});
    }
    &mut table[key]
}

fn complete_base(
    base: written::Base,
    target: &Target,
    origins: &BTreeMap<String, Origin>,
) -> Result<Option<Base>, Problem> {
    let (Some(sku), Some(origin)) = (
        base.sku.filter(|sku| !sku.is_empty()),
        origins.get("base.sku"),
    ) else {
        return Ok(None);
    };
    let lacks = |key: &str| {
        let message = format!("`{}` has a `base.sku` but no `base.{key}`", target.name);
        Problem::new(message).at(origin)
    };
    Ok(Some(Base {
        publisher: base.publisher.ok_or_else(|| lacks("publisher"))?,
        offer: base.offer.ok_or_else(|| lacks("offer"))?,
        version: base.version.unwrap_or("latest".to_owned()),
        sku,
    }))
}
