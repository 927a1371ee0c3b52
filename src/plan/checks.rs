//! A target's `[[check]]` entries. Those with `in_build` are steps as well, and so part of its plan.

use super::settings::Settings;
use super::steps::{self, Action, Step};
use super::{Scope, facts};
use crate::report::Problem;
use crate::workspace::content::Content;
use crate::workspace::node::CheckEntry;
use crate::workspace::{Author, Entry};
use anyhow::Result;
use std::collections::BTreeMap;

/// Tells the guest's runner that a line `not ok` fails the step.
const IN_BUILD: &str = "VHD_IN_BUILD";
const MINUTES: u32 = 10;

/// Made by `vhd test` itself.
const RESERVED: [&str; 11] = [
    "files",
    "stamps",
    "disk",
    "generalized",
    "boot",
    "checks",
    "cluster",
    "provision",
    "ready",
    "pod",
    "finished",
];

pub struct Check {
    pub name: String,
    pub script: Content,
    pub env: BTreeMap<String, String>,
    pub needs_kernel: bool,
    pub side_by_side: bool,
}

/// For `vhd test`: those that run on a node, or else the others.
pub fn for_test(scope: &Scope<'_>, on_node: bool) -> Result<Vec<Check>> {
    let chosen = choose(scope, |_| true)?.into_iter();
    let wanted = chosen.filter(|entry| entry.on_node == on_node);
    wanted.map(|entry| read(scope, &entry)).collect()
}

/// Puts them last before generalisation, so that they see the work of every step up to there.
pub(super) fn add_steps(
    scope: &Scope<'_>,
    settings: &Settings,
    steps: &mut Vec<Step>,
) -> Result<()> {
    let at = steps.iter().position(|step| step.generalizes);
    let last_stage = scope.matrix.stages.last().map(|stage| &stage.name);
    let stage = at.map(|at| &steps[at].stage).or(last_stage).cloned();
    let mut added = Vec::new();
    for entry in choose(scope, |entry| entry.in_build)? {
        let (check, origin) = (read(scope, &entry)?, entry.document.origin(&entry.name));
        let name = format!("check-{}", check.name);
        if entry.on_node {
            let problem = Problem::new("a check takes `in_build` or `on_node`, not both");
            return Err(problem.at(&origin).into());
        }
        if steps.iter().any(|step| step.name == name) {
            let problem = Problem::new(format!(
                "this check would be the step `{name}`, which exists"
            ));
            return Err(problem.at(&origin).help("rename one of them").into());
        }
        let facts = facts::of(
            scope.target,
            &settings.sku,
            scope.builder.name,
            settings.platform,
        );
        let own =
            [(IN_BUILD, "true"), (facts::PIS, "")].map(|(name, value)| (name.into(), value.into()));
        let action = Action::script(&entry, &entry.script, &entry.run, check.script);
        added.push(Step {
            env: facts.into_iter().chain(check.env).chain(own).collect(),
            gets_version: true,
            timeout_minutes: Some(MINUTES),
            ..Step::new(name, stage.clone().unwrap_or_default(), action, origin)
        });
    }
    let at = at.unwrap_or(steps.len());
    steps.splice(at..at, added);
    Ok(())
}

pub(super) fn is_check(step: &Step) -> bool {
    step.env.contains_key(IN_BUILD)
}

fn choose<'a>(
    scope: &Scope<'a>,
    is_wanted: impl Fn(&CheckEntry) -> bool,
) -> Result<Vec<Entry<'a, CheckEntry>>, Problem> {
    let is_removed = |entry: &Entry<'_, CheckEntry>| {
        let mut removals = scope.workspace.entries(|manifest| &manifest.remove);
        entry.document.author == Author::Builtin
            && removals.any(|removal| {
                scope.applies(&removal.when)
                    && removal.checks.iter().any(|name| **name == entry.name.0)
            })
    };
    let mut chosen: Vec<Entry<'_, CheckEntry>> = Vec::new();
    for entry in scope.workspace.entries(|manifest| &manifest.check) {
        if !scope.applies(&entry.when) || is_removed(&entry) {
            continue;
        }
        chosen.retain(|other| {
            *other.name != *entry.name || other.document.author == entry.document.author
        });
        if !is_wanted(&entry) {
            continue;
        }
        let name = entry.name.0.as_str();
        if RESERVED.contains(&name) || chosen.iter().any(|other| other.name.0 == name) {
            return Err(
                Problem::new(format!("there is already a check named `{name}`"))
                    .at(&entry.document.origin(&entry.name))
                    .help("rename it, or narrow a `when`"),
            );
        }
        chosen.push(entry);
    }
    Ok(chosen)
}

fn read(scope: &Scope<'_>, entry: &Entry<'_, CheckEntry>) -> Result<Check> {
    let name = entry.name.0.clone();
    let what = format!("check `{name}`");
    let Some(script) = steps::script(scope, &what, entry, &entry.script, &entry.run)? else {
        let message = format!("{what} needs exactly one of `script` and `run`");
        return Err(Problem::new(message).at(&entry.origin()).into());
    };
    let env = entry.env.iter();
    Ok(Check {
        name,
        script,
        needs_kernel: entry.needs_kernel,
        side_by_side: entry.side_by_side,
        env: env
            .map(|(name, value)| (name.0.clone(), value.0.clone()))
            .collect(),
    })
}
