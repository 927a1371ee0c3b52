//! Merges the `[[set]]` rules that apply to a target, and then fills in defaults.

use super::target::Target;
use super::{Builder, name_pattern};
use crate::report::{Origin, Problem};
use crate::workspace::Workspace;
use crate::workspace::settings::Settings;
use anyhow::Result;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub fn resolve(
    workspace: &Workspace,
    target: &Target,
    builder: Builder,
) -> Result<(Settings, BTreeMap<String, Origin>)> {
    let mut merged = json!({});
    let mut origins = BTreeMap::new();
    let rules = workspace.documents.iter().flat_map(|doc| &doc.rules);
    for rule in rules.filter(|rule| target.matches(rule.when.as_ref(), builder)) {
        for assignment in &rule.assignments {
            *assignment.path.iter().fold(&mut merged, slot) = assignment.value.clone();
            origins.insert(assignment.path.join("."), assignment.origin.clone());
        }
    }
    let mut settings: Settings = serde_json::from_value(merged)?;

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
    for (name, value) in &mut settings.vars {
        let mut pattern = Some(value.0.clone());
        expand(&format!("vars.{}", name.0), &mut pattern, &sku)?;
        value.0 = pattern.unwrap_or_default();
    }
    settings.definition.get_or_insert(sku);
    super::windows::apply_base(workspace, target, &mut settings, &mut origins)?;
    complete_base(&mut settings, target, &origins)?;
    Ok((settings, origins))
}

/// A later table replaces an earlier value that was not one.
fn slot<'a>(table: &'a mut Value, key: &String) -> &'a mut Value {
    if !table.is_object() {
        *table = json!({});
    }
    &mut table[key]
}

fn complete_base(
    settings: &mut Settings,
    target: &Target,
    origins: &BTreeMap<String, Origin>,
) -> Result<(), Problem> {
    let base = &mut settings.base;
    let Some(origin) = origins.get("base.sku") else {
        return Ok(());
    };
    for (key, value) in [("publisher", &base.publisher), ("offer", &base.offer)] {
        if value.is_none() {
            let message = format!("`{}` has a `base.sku` but no `base.{key}`", target.name);
            return Err(Problem::new(message).at(origin));
        }
    }
    base.version.get_or_insert("latest".to_owned());
    Ok(())
}
