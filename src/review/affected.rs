//! How a target's plan differs from the one that it had.

use super::revision::Checkout;
use crate::builder;
use crate::plan::declared::{self, Declared};
use crate::plan::matrix::{Matrix, Row};
use crate::plan::pins;
use crate::plan::{Capabilities, Options, Plan};
use crate::workspace::content::Reading;
use crate::workspace::target::Target;
use anyhow::Result;
use serde::Serialize;
use serde_json::{Map, Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Serialize)]
pub struct Affected<'a> {
    #[serde(flatten)]
    pub row: &'a Row,
    pub reasons: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Difference {
    /// `target`, `file`, `step`, `component`, `setting`, `check`, a kind of declaration, or `plan` for any other part.
    pub what: &'static str,
    pub name: String,
    pub change: Change,
    /// Another builder or `pis`, if a plain build on Azure does not see it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_with: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Added,
    Removed,
    Changed,
}

/// Those of `rows` whose plan or checks differ from those at `revision`. If that cannot be planned,
/// the target is affected: a needless build costs less than a missed one.
pub fn since<'a>(
    matrix: &Matrix<'_>,
    rows: &[&'a Row],
    revision: &str,
) -> Result<Vec<Affected<'a>>> {
    let checkout = Checkout::of(&matrix.workspace.root, revision)?;
    let workspace = checkout.workspace();
    let describe = |error: &anyhow::Error| format!("`{revision}` cannot be planned: {error:#}");
    let old = workspace.as_ref().map_err(describe);
    let old =
        old.and_then(|workspace| builder::matrix(workspace).map_err(|error| describe(&error)));
    let mut affected = Vec::new();
    for row in rows {
        let (new, new_checks) = plans_and_checks(matrix, &row.target)?;
        let old = old.as_ref().map_err(String::clone).and_then(|old| {
            let same = old
                .rows
                .iter()
                .find(|old| old.target.name == row.target.name);
            let found = same.map(|same| plans_and_checks(old, &same.target));
            found.transpose().map_err(|error| describe(&error))
        });
        let reasons = match old {
            Ok(old) => {
                let (old, old_checks) = old.unwrap_or_default();
                let mut found = differences(&old, &new)?;
                for (name, check) in new_checks.iter().filter(|_| !old.is_empty()) {
                    let change = Change::between(old_checks.get(name), Some(check));
                    found.extend(change.map(|change| Difference::new("check", name, change)));
                }
                found.iter().map(ToString::to_string).collect()
            }
            Err(why) => vec![why],
        };
        if !reasons.is_empty() {
            affected.push(Affected { row, reasons });
        }
    }
    Ok(affected)
}

/// What the entries of each name run.
type Checks = BTreeMap<String, Vec<Value>>;

/// Checks are in no plan, but a new or changed one needs an image to run on.
fn plans_and_checks(matrix: &Matrix<'_>, target: &Target) -> Result<(Plans, Checks)> {
    let workspace = matrix.workspace;
    let mut checks = Checks::new();
    for check in workspace.entries(|manifest| &manifest.check) {
        let applies = |builder: &&Capabilities| target.matches(check.when.as_ref(), builder.name);
        if !matrix.builders.iter().any(applies) {
            continue;
        }
        let script = match &check.script {
            Some(path) => workspace.content(&path.0, Reading::Script)?,
            None => None,
        };
        let env = check.env.iter().map(|(name, value)| (&name.0, &value.0));
        let written = json!([script, check.run.as_deref(), env.collect::<Vec<_>>()]);
        checks
            .entry(check.name.0.clone())
            .or_default()
            .push(written);
    }
    Ok((plans(matrix, target)?, checks))
}

/// The plan for Azure comes first, under no name. The others are those of the local builders that
/// can build the target, and that of its bake.
pub type Plans = Vec<(Option<String>, Plan)>;

pub fn plans(matrix: &Matrix<'_>, target: &Target) -> Result<Plans> {
    let plan = |builder, bake| self::plan(matrix, target, builder, bake);
    let mut plans = vec![(None, plan(matrix.release_builder, false)?)];
    for builder in &matrix.builders[1..] {
        let local =
            Some(plan(builder, false)?).filter(|plan| builder::require_suitable(plan).is_ok());
        plans.extend(local.map(|plan| (Some(builder.to_string()), plan)));
    }
    if matrix
        .workspace
        .entries(|manifest| &manifest.step)
        .any(|step| step.bake)
    {
        plans.push((Some("pis".to_owned()), plan(matrix.release_builder, true)?));
    }
    Ok(plans)
}

pub fn plan(
    matrix: &Matrix<'_>,
    target: &Target,
    builder: &'static Capabilities,
    bake: bool,
) -> Result<Plan> {
    let options = Options {
        bake,
        ..Options::default()
    };
    Plan::new(matrix, target, builder, &options)
}

/// Takes the plans of one target. There are none on the side that lacks the target.
pub fn differences(old: &Plans, new: &Plans) -> Result<Vec<Difference>> {
    if let ([], [(_, plan), ..]) | ([(_, plan), ..], []) = (&old[..], &new[..]) {
        let change = if old.is_empty() {
            Change::Added
        } else {
            Change::Removed
        };
        return Ok(vec![Difference::new("target", &plan.target.name, change)]);
    }
    let mut found: Vec<Difference> = Vec::new();
    for (way, new) in new {
        let Some((_, old)) = old.iter().find(|(other, _)| other == way) else {
            continue;
        };
        for difference in between(old, new)? {
            if !found
                .iter()
                .any(|known| (known.what, &known.name) == (difference.what, &difference.name))
            {
                found.push(Difference {
                    only_with: way.clone(),
                    ..difference
                });
            }
        }
    }
    Ok(found)
}

/// Compares all that is serialised, so that a new part of a plan cannot be forgotten here.
fn between(old: &Plan, new: &Plan) -> Result<Vec<Difference>> {
    if serde_json::to_vec(old)? == serde_json::to_vec(new)? {
        return Ok(Vec::new());
    }
    let (old_parts, new_parts) = (parts(old)?, parts(new)?);
    let keys: BTreeSet<_> = old_parts.keys().chain(new_parts.keys()).collect();
    let mut found = Vec::new();
    for key @ (what, name) in keys {
        let change = Change::between(old_parts.get(key), new_parts.get(key));
        found.extend(change.map(|change| Difference::new(what, name, change)));
    }
    let shared_steps = |one: &Plan, other: &Plan| -> Vec<String> {
        let names = one.steps.iter().map(|step| step.name.clone());
        names
            .filter(|name| other.steps.iter().any(|step| step.name == *name))
            .collect()
    };
    if shared_steps(old, new) != shared_steps(new, old) {
        found.push(Difference::new("plan", "order of steps", Change::Changed));
    }
    if found.is_empty() {
        found.push(Difference::new(
            "plan",
            "order of declarations",
            Change::Changed,
        ));
    }
    Ok(found)
}

fn parts(plan: &Plan) -> Result<BTreeMap<(&'static str, String), Value>> {
    let mut parts = BTreeMap::new();
    for Declared { what, .. } in &plan.declared {
        parts.insert((what.kind.noun(), what.name.clone()), json!(what.details));
    }
    if let Some(pins) = &plan.pins {
        parts.insert(("plan", "pinned base".to_owned()), json!(pins.base));
        for (name, versions) in pins.packages.by_name() {
            parts.insert(("pin of", name.to_owned()), json!(versions));
        }
    }
    let plan: Map<String, Value> = serde_json::from_value(serde_json::to_value(plan)?)?;
    for (key, value) in plan {
        match (key.as_str(), value) {
            (list @ ("files" | "steps"), Value::Array(items)) => {
                let (what, field) = if list == "files" {
                    ("file", "to")
                } else {
                    ("step", "name")
                };
                for item in items
                    .into_iter()
                    .filter(|it| it["from"] != declared::SOURCE && it["from"] != pins::SOURCE)
                {
                    parts.insert(
                        (what, item[field].as_str().unwrap_or_default().to_owned()),
                        item,
                    );
                }
            }
            ("declared" | "pins", _) => {}
            ("components", Value::Array(items)) => {
                for item in items {
                    let [name, version] =
                        ["name", "version"].map(|key| item[key].as_str().unwrap_or_default());
                    let same = parts
                        .entry(("component", format!("{name} {version}")))
                        .or_insert(Value::Null);
                    *same = Value::Array(vec![same.take(), item]);
                }
            }
            ("settings", Value::Object(settings)) => {
                let mut pending: Vec<_> = settings.into_iter().collect();
                while let Some((name, value)) = pending.pop() {
                    match value {
                        Value::Object(inner) => pending.extend(
                            inner
                                .into_iter()
                                .map(|(key, value)| (format!("{name}.{key}"), value)),
                        ),
                        Value::Null => {}
                        value => drop(parts.insert(("setting", name), value)),
                    }
                }
            }
            (_, value) => drop(parts.insert(("plan", key), value)),
        }
    }
    Ok(parts)
}

impl Change {
    pub fn between<T: PartialEq>(old: Option<T>, new: Option<T>) -> Option<Self> {
        match (old, new) {
            (old, new) if old == new => None,
            (None, _) => Some(Self::Added),
            (_, None) => Some(Self::Removed),
            _ => Some(Self::Changed),
        }
    }
}

impl Difference {
    pub fn new(what: &'static str, name: &str, change: Change) -> Self {
        Self {
            what,
            name: name.to_owned(),
            change,
            only_with: None,
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.what {
            "plan" => write!(f, "{} {}", self.name.replace('_', " "), self.change)?,
            what => write!(f, "{what} {} {}", self.name, self.change)?,
        }
        self.only_with
            .iter()
            .try_for_each(|way| write!(f, " (with {way})"))
    }
}

serde_plain::derive_display_from_serialize!(Change);
