//! What the lock means for a plan, and whether it is up to date.

use crate::components::lock::{LOCK, Lock};
use crate::components::{Component, shown};
use crate::host::digest;
use crate::plan::matrix::Matrix;
use crate::plan::settings::Base;
use crate::plan::{Options, Plan};
use crate::report::Problem;
use crate::workspace::Workspace;
use crate::workspace::content::Reading;
use crate::workspace::manifest::Family;
use crate::workspace::tree::Tree;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

const BUILTIN_FOLDERS: [&str; 2] = ["parts", "vhdbuilder"];

/// Its name in the lock, if its version is left open.
pub fn open_base(base: &Base) -> Option<String> {
    (base.version == "latest").then(|| base.name())
}

/// A target without apt has no use for it, and its record must not claim one.
pub(super) fn pin_snapshot(plan: &mut Plan, lock: &Lock, options: &Options) {
    let sources = plan.settings.apt_sources.as_deref();
    let Some(snapshot) = lock.apt_snapshot.as_ref().filter(|_| sources != Some(&[])) else {
        return;
    };
    if sources.is_some() && !plan.network.has_snapshot_of(sources) && !options.bake {
        plan.settings.unsupported.get_or_insert(format!(
            "`{LOCK}` pins an apt snapshot, and its sources have none; map them in \
             `[network.snapshots]`, or run `vhd lock --apt-snapshot none`"
        ));
    }
    plan.network.pin_snapshot(&snapshot.0);
}

pub(super) fn pin_base(plan: &mut Plan, lock: &Lock) {
    if let Some(base) = &mut plan.settings.base
        && let Some(version) = open_base(base).and_then(|name| lock.bases.get(&name))
    {
        base.version.clone_from(version);
    }
}

/// `None` unless the workspace extends builtin.
pub fn builtin_digest(workspace: &Workspace) -> Result<Option<String>> {
    if !workspace.trees.contains(&Tree::Builtin) {
        return Ok(None);
    }
    let mut files = BTreeMap::new();
    for folder in BUILTIN_FOLDERS {
        for path in Tree::Builtin.files_under(folder)? {
            let sha256 = Tree::Builtin.content(&path, Reading::Verbatim)?.sha256;
            files.insert(path, sha256);
        }
    }
    digest::of_value(&files).map(Some)
}

/// The components of these targets on any builder.
pub fn of_targets(matrix: &Matrix<'_>, selectors: &[String]) -> Result<Vec<Component>> {
    let (workspace, mut all) = (matrix.workspace, Vec::new());
    let catalog = super::catalog(workspace)?;
    for row in matrix.select(selectors)? {
        for builder in &matrix.builders {
            all.extend(super::select(workspace, &catalog, &row.target, builder)?);
        }
    }
    Ok(all)
}

/// The lock leaves a URL's query out, so such downloads would share one hash, and the cache
/// would give every target the same file.
fn require_distinct(used: &[Component]) -> Result<(), Problem> {
    let key = |c: &Component| (c.name.clone(), c.version.clone(), c.download().map(shown));
    let mut urls = BTreeMap::<_, BTreeSet<_>>::new();
    for component in used {
        let alike = urls.entry(key(component)).or_default();
        alike.insert(component.download());
    }
    let is_mistakable = |c: &&Component| urls.get(&key(c)).is_some_and(|alike| alike.len() > 1);
    let mut unhashed = used.iter().filter(|c| c.sha256.is_none());
    let Some(component) = unhashed.find(is_mistakable) else {
        return Ok(());
    };
    let message = format!(
        "{} has URLs that differ only in their query or login, which the lock does not keep",
        component.label()
    );
    Err(Problem::new(message)
        .at(&component.origin)
        .help("give each its own `[[component]]`, with a `when` and a `sha256`"))
}

/// Drops what no target uses, and returns the names of it.
pub fn prune(matrix: &Matrix<'_>, lock: &mut Lock) -> Result<Vec<String>> {
    let open: Vec<_> = matrix
        .rows
        .iter()
        .filter_map(|row| open_base(row.base.as_ref()?))
        .collect();
    let used = of_targets(matrix, &[])?;
    require_distinct(&used)?;
    let mut dropped = lock.prune(&used);
    let idle = lock.bases.extract_if(.., |name, _| !open.contains(name));
    dropped.extend(idle.map(|(name, _)| name));
    let is_target = |name: &String| matrix.rows.iter().any(|row| row.target.name == *name);
    let idle = lock.systems.extract_if(.., |it| !is_target(&it.target));
    dropped.extend(idle.map(|system| format!("the OS packages of {}", system.target)));
    Ok(dropped)
}

/// For `--locked`: each download of `plans` is in the lock, and the lock holds nothing stale.
pub fn require<'a>(matrix: &Matrix<'_>, plans: impl IntoIterator<Item = &'a Plan>) -> Result<()> {
    let outdated = |why: String| Problem::new(format!("`{LOCK}` {why}")).help("run `vhd lock`");
    let mut lock =
        Lock::read(matrix.workspace)?.ok_or_else(|| outdated("does not exist".into()))?;
    let plans = Vec::from_iter(plans);
    for component in plans.iter().flat_map(|plan| &plan.components) {
        if component.download().is_some() && component.sha256.is_none() {
            let why = format!("has no entry for {}", component.label());
            return Err(outdated(why).at(&component.origin).into());
        }
    }
    if let Some(stale) = prune(matrix, &mut lock)?.first() {
        return Err(outdated(format!("is stale: no target uses {stale}")).into());
    }
    if lock.builtin != builtin_digest(matrix.workspace)? {
        return Err(outdated("is stale: it was made with another builtin".into()).into());
    }
    for plan in &plans {
        let locked = plan.pins.as_ref().filter(|pins| pins.earlier.is_none());
        if let Some(package) = locked.and_then(|pins| pins.overruled.iter().next()) {
            let (name, version, target) = (&package.name, &package.version, &plan.target.name);
            let message =
                format!("`{LOCK}` is stale: `{target}` no longer asks for {name} {version}");
            let help = "build without `--locked`, and give that build to `vhd lock --packages`";
            return Err(Problem::new(message).help(help).into());
        }
    }
    warn_of_floating(&plans);
    Ok(())
}

/// What two builds under one lock may still differ in.
fn warn_of_floating(plans: &[&Plan]) {
    type Floats = fn(&Plan) -> bool;
    let kinds: [(&str, &str, Floats); 3] = [
        (
            "the OS packages",
            "pin those of a build with `vhd lock --packages BUILD`",
            |plan| plan.target.family == Family::Linux && plan.pins.is_none(),
        ),
        (
            "the marketplace base",
            "pin it with `vhd lock --bases`",
            |plan| {
                let settings = &plan.settings;
                let is_used = !plan.builder.makes_disk && settings.azure.base_image_id.is_none();
                is_used && settings.base.as_ref().and_then(open_base).is_some()
            },
        ),
        (
            "the cloud image",
            "set `local.image.sha256`, or pin a build with `vhd lock --packages BUILD`",
            |plan| {
                let image = &plan.settings.local.image;
                plan.builder.makes_disk && image.source().is_some() && image.sha256.is_none()
            },
        ),
    ];
    for (what, help, floats) in kinds {
        let floating = plans.iter().filter(|plan| floats(plan));
        let targets = Vec::from_iter(floating.map(|plan| plan.target.name.as_str())).join(", ");
        if !targets.is_empty() {
            let message = format!("the lock does not pin {what} of {targets}");
            crate::report::warning(&Problem::new(message).help(help));
        }
    }
}
