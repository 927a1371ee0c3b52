//! Each step of a target: what it does, and with which variables.

use super::files::File;
use super::settings::Settings;
use super::step_order::{self, Placed};
use super::{Options, Scope, epoch, facts, files};
use crate::report::Problem;
use crate::workspace::Entry;
use crate::workspace::content::{Content, ON_REQUEST, Reading, requests_in};
use crate::workspace::declarations::Kind;
use crate::workspace::manifest::{Download, Family, StepEntry};
use crate::workspace::values::{At, RelativePath};
use anyhow::Result;
use std::collections::BTreeSet;

pub use super::step::{Action, Step};

pub const IMAGE_VERSION: &str = "IMAGE_VERSION";
pub const IMAGE_DATE: &str = "IMAGE_DATE";
/// Linux starts no program with a variable above 128 KiB.
const LONGEST_VALUE: usize = 100_000;
/// What a build itself puts in the output folder.
pub const RESERVED_OUTPUTS: [&str; 10] = [
    "image-version",
    "image-bom.json",
    "sbom.cdx.json",
    "release-notes.txt",
    "build.json",
    "build.log",
    "provenance.intoto.json",
    "vhd-publishing-info.json",
    "pis",
    "provisioning-scripts.zip",
];

/// `declared` are the kinds that the target has declarations of.
pub(super) fn resolve(
    scope: &Scope<'_>,
    settings: &Settings,
    files: &[File],
    declared: &BTreeSet<Kind>,
    options: &Options,
) -> Result<Vec<Step>> {
    let entries: Vec<_> = scope.workspace.entries(|manifest| &manifest.step).collect();
    let mut steps = Vec::new();
    let mut is_generalized = false;
    let (mut requested, mut unpacked) = (BTreeSet::new(), 0);
    for placed in step_order::order(scope, &entries)? {
        let entry = placed.entry;
        is_generalized |= placed.generalizes;
        let runs_in_both = is_generalized && !entry.bake;
        let kinds = &entry.declarations;
        let is_idle = !kinds.is_empty() && !kinds.iter().any(|kind| declared.contains(kind));
        if (entry.bake != options.bake && !runs_in_both) || is_idle {
            continue;
        }
        let stage = scope.matrix.stages[placed.stage].name.clone();
        let origin = entry.document.origin(&entry.name);
        let mut step = Step {
            secrets: entry.secrets.iter().map(|name| name.0.clone()).collect(),
            components: entry.components,
            declarations: kinds.clone(),
            needs_kernel: entry.needs_kernel,
            generalizes: placed.generalizes,
            timeout_minutes: entry.timeout_minutes.map(Into::into),
            ..Step::new(entry.name.0.clone(), stage, action(scope, &placed)?, origin)
        };
        if may_be_layered(scope, &placed, options) {
            for stage in &scope.matrix.stages[unpacked..=placed.stage] {
                requested.extend(requests_of_files(files, &stage.name)?);
            }
            unpacked = placed.stage + 1;
            if let Action::Script { content, .. } = &step.action {
                requested.extend(content.requests()?);
            }
            let written = settings.env.values().chain(entry.env.values());
            requested.extend(written.flat_map(|value| requests_in(value.0.as_bytes())));
        } else {
            requested.extend(ON_REQUEST);
        }
        add_variables(&mut step, scope, entry, &requested, settings, options)?;
        check_lengths(&step)?;
        steps.push(step);
    }
    check_secrets_stay_secret(&entries)?;
    check_sequence(&steps, &scope.target.name)?;
    Ok(steps)
}

fn action(scope: &Scope<'_>, placed: &Placed<'_>) -> Result<Action> {
    let (entry, family) = (placed.entry, scope.target.family);
    let what = format!("step `{}`", entry.name.0);
    let script = script(scope, &what, entry, &entry.script, &entry.run)?;
    let message = format!("{what} needs exactly one of `script`, `run`, `reboot` and `download`");
    let unclear = Problem::new(message).at(&entry.origin());
    match (script, entry.reboot, &entry.download) {
        (Some(content), None, None) => {
            Ok(Action::script(entry, &entry.script, &entry.run, content))
        }
        _ if entry.script.is_some() || entry.run.is_some() => Err(unclear.into()),
        (_, Some(reboot), None) => Ok(Action::Reboot { reboot }),
        (_, None, Some(download)) => Ok(Action::Download(Download {
            from: files::guest_path(&download.from, family).map_err(|p| p.at(&entry.origin()))?,
            to: download.to.clone(),
        })),
        _ => Err(unclear.into()),
    }
}

/// What the step or check `what` runs, if it has exactly one of `path` and `run`.
pub(super) fn script<T>(
    scope: &Scope<'_>,
    what: &str,
    entry: &Entry<'_, T>,
    path: &Option<At<RelativePath>>,
    run: &Option<At<String>>,
) -> Result<Option<Content>> {
    let (is_windows, target) = (scope.target.family == Family::Windows, &scope.target.name);
    Ok(Some(match (path, run.as_deref()) {
        (Some(path), None) => {
            let origin = entry.document.origin(path);
            if is_windows && !path.0.to_lowercase().ends_with(".ps1") {
                let problem =
                    Problem::new(format!("{what} reaches `{target}`, but is not PowerShell"));
                return Err(problem
                    .at(&origin)
                    .help("add `when = { family = \"linux\" }`")
                    .into());
            }
            scope.workspace.require(&path.0, Reading::Script, &origin)?
        }
        (None, Some(text)) if is_windows || text.starts_with("#!") => {
            Content::new(format!("{text}\n"))
        }
        (None, Some(text)) => Content::new(format!("#!/bin/bash\nset -euo pipefail\n{text}\n")),
        _ => return Ok(None),
    }))
}

fn may_be_layered(scope: &Scope<'_>, placed: &Placed<'_>, options: &Options) -> bool {
    let from_here = &scope.matrix.stages[placed.stage..];
    scope.target.family == Family::Linux && !options.bake && from_here.iter().any(|it| it.layer)
}

/// What a generated file will name is not known.
fn requests_of_files(files: &[File], stage: &str) -> Result<BTreeSet<&'static str>> {
    let mut requested = BTreeSet::new();
    for file in files.iter().filter(|file| file.stage == stage) {
        match &file.content {
            Some(content) => requested.extend(content.requests()?),
            None => requested.extend(ON_REQUEST),
        }
    }
    Ok(requested)
}

/// Of `ON_REQUEST` a step gets only what it passes, and what the files and steps up to it have
/// `requested`, so that targets and versions can share its layer.
fn add_variables(
    step: &mut Step,
    scope: &Scope<'_>,
    entry: &Entry<'_, StepEntry>,
    requested: &BTreeSet<&str>,
    settings: &Settings,
    options: &Options,
) -> Result<(), Problem> {
    if !matches!(step.action, Action::Script { .. }) {
        let lists = [entry.secrets.len(), entry.pass_env.len(), entry.vars.len()];
        if entry.env.is_empty() && entry.env_from.is_empty() && lists == [0; 3] {
            return Ok(());
        }
        return Err(Problem::new("only a script takes variables or secrets").at(&step.origin));
    }
    let asks_for = |name: &str| {
        !ON_REQUEST.contains(&name)
            || requested.contains(name)
            || entry.pass_env.iter().any(|passed| passed.0 == name)
    };
    let facts = facts::of(
        scope.target,
        &settings.sku,
        scope.builder.name,
        settings.platform,
    );
    let facts = facts.into_iter().filter(|(name, _)| asks_for(name));
    let passed = entry.pass_env.iter().filter(|name| name.0 != IMAGE_VERSION);
    let passed =
        passed.filter_map(|name| Some((name.0.clone(), options.host_env.get(&name.0)?.clone())));
    let written = settings.env.iter().chain(&entry.env);
    step.gets_version = asks_for(IMAGE_VERSION);
    step.env = written
        .map(|(name, value)| (name.0.clone(), value.0.clone()))
        .collect();
    step.env.extend(passed);
    // A step that does not ask keeps the time in `settings.env`, and with that its layer.
    if asks_for(epoch::VARIABLE)
        && !entry.env.keys().any(|name| name.0 == epoch::VARIABLE)
        && let Some(seconds) = epoch::resolve(options, scope.target)?
    {
        step.env.insert(epoch::VARIABLE.into(), seconds.to_string());
    }
    for (name, value) in facts {
        step.env.entry(name).or_insert(value);
    }
    for (name, source) in &entry.env_from {
        if [IMAGE_VERSION, IMAGE_DATE].contains(&source.0.as_str()) {
            step.gets_version = true;
            step.env_from.insert(name.0.clone(), source.0.clone());
        } else {
            let value = options.host_env.get(&source.0).cloned();
            step.env.insert(name.0.clone(), value.unwrap_or_default());
        }
    }
    add_vars(step, scope, entry, settings)
}

fn add_vars(
    step: &mut Step,
    scope: &Scope<'_>,
    entry: &Entry<'_, StepEntry>,
    settings: &Settings,
) -> Result<(), Problem> {
    for name in &entry.vars {
        if let Some(value) = settings.vars.get(name) {
            step.env.insert(name.0.clone(), value.0.clone());
            continue;
        }
        // A misspelt name would silently stay unset on every target.
        let known = scope.workspace.set_paths().filter(|path| path[0] == "vars");
        let known: Vec<&String> = known.filter_map(|path| path.get(1)).collect();
        if !known.contains(&&name.0) {
            let problem = Problem::unknown("variable", &name.0, known);
            return Err(problem.at(&entry.document.origin(name)));
        }
    }
    Ok(())
}

fn check_lengths(step: &Step) -> Result<(), Problem> {
    match step
        .env
        .iter()
        .find(|(_, value)| value.len() > LONGEST_VALUE)
    {
        Some((name, _)) => Err(Problem::new(format!("the value of `{name}` is too long"))
            .at(&step.origin)
            .help(format!(
                "a variable holds up to {LONGEST_VALUE} bytes; map a file instead"
            ))),
        None => Ok(()),
    }
}

fn check_secrets_stay_secret(entries: &[Entry<'_, StepEntry>]) -> Result<(), Problem> {
    let secrets: BTreeSet<&str> = entries
        .iter()
        .flat_map(|entry| &entry.secrets)
        .map(|name| name.0.as_str())
        .collect();
    for entry in entries {
        if let Some(name) = entry
            .pass_env
            .iter()
            .chain(entry.env_from.values())
            .find(|name| secrets.contains(name.0.as_str()))
        {
            return Err(Problem::new(format!(
                "`{}` is a secret, and `pass_env` or `env_from` would record it",
                name.0
            ))
            .at(&entry.origin())
            .help("list it under `secrets` here too"));
        }
    }
    Ok(())
}

fn check_sequence(steps: &[Step], target: &str) -> Result<(), Problem> {
    let mut generalized_by: Option<&str> = None;
    let mut outputs = BTreeSet::new();
    for step in steps {
        let refuse =
            |why: String| Problem::new(format!("step `{}` {why}", step.name)).at(&step.origin);
        generalized_by = generalized_by.or(step.generalizes.then_some(&step.name));
        if let (Some(last), Action::Reboot { .. } | Action::Download(_)) =
            (generalized_by, &step.action)
        {
            return Err(
                refuse(format!("needs the remote access that `{last}` ends"))
                    .help(format!("add `before = \"{last}\"`")),
            );
        }
        if let Action::Download(Download { to, .. }) = &step.action {
            let top = to.0.split('/').next().unwrap_or_default();
            let is_disk = top.ends_with(".vhd") || top == format!("{target}.qcow2");
            if RESERVED_OUTPUTS.contains(&top) || is_disk || !outputs.insert(&to.0) {
                return Err(refuse(format!("downloads to `{}`, which is taken", to.0))
                    .help("choose another `to`"));
            }
        }
    }
    Ok(())
}
