//! The components of a target: `components.json`, then the manifests, the lock and local files.

mod complete;
mod handover;
pub mod local;
pub mod locked;
mod rules;

pub use handover::{CACHE_PATH, hand_over};

use super::matrix::{self, Matrix};
use super::settings::Settings;
use super::{Capabilities, Options, Plan, pins};
use crate::components::lock::Lock;
use crate::components::{CATALOG, Catalog, Component, Kind, Platform, placeholders};
use crate::report::Problem;
use crate::workspace::component::Placement;
use crate::workspace::manifest::Family;
use crate::workspace::target::Target;
use crate::workspace::tree::Tree;
use crate::workspace::{Author, Workspace};
use anyhow::Result;

/// The workspace's `components.json`. With none, manifests may still add components.
pub fn catalog(workspace: &Workspace) -> Result<Catalog> {
    let source = match workspace.tree_with(CATALOG) {
        Some(tree) => tree.text(CATALOG)?,
        None => crate::report::Source::new(CATALOG, "{}"),
    };
    Ok(Catalog::parse(&source)?)
}

/// A workspace may be older than an optional target, and must then work as it did.
pub fn leave_out_unsuited(matrix: &mut Matrix<'_>) -> Result<()> {
    let (workspace, builder) = (matrix.workspace, matrix.release_builder);
    if workspace.trees.len() < 2 {
        return Ok(());
    }
    let builtins =
        (workspace.tree_with(CATALOG) == Some(&Tree::Builtin)).then(|| catalog(workspace));
    let builtins = builtins.transpose()?;
    for row in std::mem::take(&mut matrix.rows) {
        let name = row.target.name.clone();
        let why = match &builtins {
            _ if !matrix::is_optional(workspace, &row.target) => None,
            Some(catalog) => select(workspace, catalog, &row.target, builder)
                .err()
                .map(|it| it.downcast())
                .transpose()?,
            None => Some(
                Problem::new(format!(
                    "`{name}` is left out, since the workspace has its own `{CATALOG}`"
                ))
                .help(format!("add `targets = [\"{name}\"]`")),
            ),
        };
        match why {
            Some(why) => matrix.left_out.push((name, why)),
            None => matrix.rows.push(row),
        }
    }
    Ok(())
}

/// Keys without effect, and the workspace's own entries that name no component.
pub fn warnings(workspace: &Workspace, catalog: &Catalog) -> Vec<Problem> {
    let known = rules::known_names(workspace, catalog);
    let mut warnings = catalog.warnings.clone();
    for document in workspace
        .documents
        .iter()
        .filter(|d| d.author == Author::Own)
    {
        let manifest = &document.manifest;
        let removed = manifest.remove.iter().flat_map(|entry| &entry.components);
        let removed = removed.map(|name| (&**name, document.origin(name)));
        // A copy of builtin has rules for components that only a team's own file lists.
        let changed = manifest
            .component
            .iter()
            .filter(|_| workspace.trees.len() > 1);
        let changed = changed.flat_map(|entry| {
            let names = entry.name.iter().flat_map(|names| &names.0);
            names.map(|name| (name, document.origin(entry)))
        });
        for (name, origin) in removed
            .chain(changed)
            .filter(|(name, _)| !known.contains(name))
        {
            let problem = Problem::unknown("component", name, &known).at(&origin);
            warnings.push(problem.help("a new component needs a `version` or an `image`"));
        }
    }
    warnings
}

/// Once for a command, if any of its plans has components.
pub fn report_warnings<'a>(
    workspace: &Workspace,
    plans: impl IntoIterator<Item = &'a Plan>,
) -> Result<()> {
    if plans
        .into_iter()
        .flat_map(|plan| &plan.steps)
        .any(|step| step.components)
    {
        warnings(workspace, &catalog(workspace)?)
            .iter()
            .for_each(crate::report::warning);
    }
    Ok(())
}

/// What `catalog` and the manifests give a target. Placements are not checked.
pub fn select(
    workspace: &Workspace,
    catalog: &Catalog,
    target: &Target,
    builder: &Capabilities,
) -> Result<Vec<Component>> {
    let (settings, origins) = super::settings::resolve(workspace, target, builder)?;
    let mut components = catalog.templates(&platform(target, &settings))?;
    pick_kubernetes(&mut components, &settings, target).map_err(|problem| Problem {
        origin: origins.get("kubernetes").cloned(),
        ..problem
    })?;
    let release = settings.kubernetes_version.as_ref();
    let files = rules::apply(workspace, target, builder.name, release, &mut components)?;
    placeholders::complete(&mut components, target.arch.as_str())?;
    for file in files {
        file.apply(&mut components)?;
    }
    Ok(components)
}

fn platform<'a>(target: &'a Target, settings: &'a Settings) -> Platform<'a> {
    Platform {
        os: &target.os,
        os_version: target.os_version.as_deref().unwrap_or_default(),
        is_windows: target.family == Family::Windows,
        arch: target.arch.as_str(),
        sku: &settings.sku,
    }
}

/// A plan without a step that takes components has none.
pub(super) fn add_to(plan: &mut Plan, workspace: &Workspace, options: &Options) -> Result<()> {
    let lock = Lock::read(workspace)?.unwrap_or_default();
    locked::pin_snapshot(plan, &lock, options);
    if plan.steps.iter().any(|step| step.components) {
        let catalog = catalog(workspace)?;
        let mut components = select(workspace, &catalog, &plan.target, plan.builder)?;
        let known = rules::known_names(workspace, &catalog);
        local::apply(&options.local, &known, plan, &mut components)?;
        for component in &components {
            check_placement(component, &components, &plan.target)?;
        }
        plan.components = components;
        complete::require(plan, workspace, &catalog)?;
    } else if let Some(given) = options
        .local
        .iter()
        .find(|given| given.is_explicit && !options.bake)
    {
        let (name, target) = (&given.name, &plan.target.name);
        let message =
            format!("`--local {name}` has no use: no step of `{target}` takes components");
        return Err(Problem::new(message).into());
    }
    pins::add_to(plan, workspace, &lock, options)?;
    // The lock fills only what is still open.
    locked::pin_base(plan, &lock);
    lock.apply(&mut plan.components);
    if !plan.builder.has_gateway {
        for step in plan.steps.iter_mut().filter(|step| step.components) {
            step.secrets.extend(plan.network.registry_logins.clone());
        }
    }
    let mapped = std::mem::take(&mut plan.files);
    plan.files = hand_over(plan, mapped, &plan.components, false)?;
    Ok(())
}

fn pick_kubernetes(
    components: &mut Vec<Component>,
    settings: &Settings,
    target: &Target,
) -> Result<(), Problem> {
    let Some(picked) = &settings.kubernetes else {
        return Ok(());
    };
    let packages = components.iter().filter(|c| c.kind == Kind::Package);
    let listed: std::collections::BTreeSet<_> =
        packages.filter_map(|c| c.kubernetes.as_deref()).collect();
    if let Some(absent) = picked.iter().find(|minor| !listed.contains(&*minor.0)) {
        let listed = Vec::from_iter(listed).join(", ");
        let (target, minor) = (&target.name, &absent.0);
        return Err(
            Problem::new(format!("`{target}` has no package for Kubernetes {minor}"))
                .help(format!("`{CATALOG}` lists: {listed}")),
        );
    }
    let is_picked = |minor: &String| picked.iter().any(|picked| picked.0 == *minor);
    components.retain(|component| component.kubernetes.as_ref().is_none_or(is_picked));
    Ok(())
}

fn check_placement(
    component: &Component,
    all: &[Component],
    target: &Target,
) -> Result<(), Problem> {
    let name = &component.name;
    let refuse = |why: &str, help: &str| {
        let problem = Problem::new(format!("`{name}` {why} on `{}`", target.name));
        Err(problem.at(&component.origin).help(help))
    };
    let Some(placement) = component.placement else {
        let help = format!("add a `[[component]]` with `name = \"{name}\"` and a `placement`");
        return refuse("has no placement", &help);
    };
    let is_windows = target.family == Family::Windows;
    let has_file = component.url.is_some() || component.local.is_some();
    let is_absolute = |path: &String| super::files::guest_path(path, target.family).is_ok();
    let versions = all
        .iter()
        .filter(|c| (c.kind, &c.name) == (component.kind, name));
    match placement {
        Placement::Script => Ok(()),
        _ if (placement == Placement::Image) != (component.kind == Kind::Image) => refuse(
            &format!("cannot have the placement `{placement}`"),
            "`image` is for container images, which can have only that or `script`",
        ),
        Placement::Image => Ok(()),
        _ if is_windows && (placement != Placement::Cache || !has_file) => refuse(
            "cannot be placed",
            "on Windows a package has a `url`, and the placement `cache` or `script`",
        ),
        Placement::Sysext if !has_file => refuse("has no source", "give it a `url`"),
        Placement::Install if versions.count() > 1 => refuse(
            "would be installed in several versions",
            "keep one version, or use the placement `cache`",
        ),
        Placement::Install if component.directory.is_none() => Ok(()),
        _ if !component.directory.as_ref().is_some_and(is_absolute) => {
            refuse("has no place to go", "give it an absolute `directory`")
        }
        _ => Ok(()),
    }
}
