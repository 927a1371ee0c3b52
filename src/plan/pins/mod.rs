//! Holds a plan to the base, the OS packages and the downloads of an earlier build, or of the lock.

mod base;
mod guest;
mod let_go;

pub use guest::{FOLDER, SOURCE};
pub use let_go::LetGo;

use super::{Options, Plan};
use crate::components::lock::{LOCK, Lock};
use crate::components::system::{BaseUsed, Packages};
use crate::components::{Component, Kind, shown};
use crate::image::earlier::Earlier;
use crate::report::Problem;
use crate::workspace::Workspace;
use crate::workspace::component::Placement;
use crate::workspace::declarations;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeSet;
use std::sync::Arc;

/// What `--let-go` calls the base.
const BASE: &str = "base";

#[derive(Clone, Debug, Serialize)]
pub struct Pins {
    /// Null if it is let go.
    pub base: Option<BaseUsed>,
    pub packages: Packages,
    /// On the command line.
    #[serde(skip)]
    pub let_go: Packages,
    /// The workspace asks for another version of these.
    #[serde(skip)]
    pub overruled: Packages,
    /// The components that are held to what they were, by name and version.
    #[serde(skip)]
    pub components: BTreeSet<(String, String)>,
    /// All that `--let-go` could name.
    #[serde(skip)]
    pub names: BTreeSet<String>,
    /// Null for the lock's pins.
    #[serde(skip)]
    pub earlier: Option<Arc<Earlier>>,
    #[serde(skip)]
    pub warning: Option<Problem>,
}

/// Comes before the components are handed over, and settles the base and the network.
pub(super) fn add_to(
    plan: &mut Plan,
    workspace: &Workspace,
    lock: &Lock,
    options: &Options,
) -> Result<()> {
    if options.bake {
        return Ok(());
    }
    let earlier = earlier_build(plan, workspace, options)?;
    let locked = lock.systems.iter().find(|system| {
        system.target == plan.target.name && system.base.is_local() == plan.builder.makes_disk
    });
    let (base, packages) = match (&earlier, locked) {
        (Some(earlier), _) => (&earlier.record.base, &earlier.contents.packages),
        (None, Some(system)) => (&system.base, &system.packages),
        (None, None) => return Ok(()),
    };
    let sources = packages.0.keys().cloned();
    let names = packages.iter().map(|package| package.name.clone());
    let mut held = packages.clone();
    let mut pins = Pins {
        base: Some(base.clone()).filter(|_| !options.let_go.has(BASE)),
        let_go: held.take(|name| options.let_go.has(name)),
        overruled: held.take(asks_for_another_version(plan, packages)),
        packages: held,
        components: BTreeSet::new(),
        names: sources.chain(names).chain([BASE.to_owned()]).collect(),
        earlier: earlier.clone(),
        warning: None,
    };
    match &earlier {
        Some(earlier) => repeat(plan, &mut pins, earlier, options)?,
        None => follow_lock(plan, &pins),
    }
    let like = earlier.as_ref().and_then(|it| it.record.like.as_ref());
    let has_moved = !pins.let_go.is_empty() || !pins.overruled.is_empty();
    plan.network.needs_today = has_moved || like.is_some_and(|like| like.had_todays_sources);
    if options.keep_in.is_some() && earlier.is_some() && (has_moved || plan.network.adds_today()) {
        let problem = Problem::new(
            "a kept folder holds one state of the sources, and this build has packages from two",
        );
        let help = "keep a build with `--like` alone, from a workspace that asks for the versions that it has";
        return Err(problem.help(help).into());
    }
    guest::hand_over(plan, &pins, options)?;
    plan.pins = Some(pins);
    Ok(())
}

fn earlier_build(
    plan: &Plan,
    workspace: &Workspace,
    options: &Options,
) -> Result<Option<Arc<Earlier>>, Problem> {
    let (like, target) = (&options.like, &plan.target.name);
    let Some(earlier) = like.iter().find(|build| build.record.target == *target) else {
        let problem = Problem::new(format!("no `--like` is a build of `{target}`"));
        let help = "give one for each target, or leave the selector out";
        return match like.is_empty() {
            true => Ok(None),
            false => Err(problem.help(help)),
        };
    };
    let now = plan.settings.kubernetes_version.clone().map(String::from);
    if let (Some(then), Some(now)) = (&earlier.record.kubernetes_version, &now)
        && then != now
        && workspace.kubernetes_version.is_none()
    {
        let message = format!("the earlier build has Kubernetes {then}, and the workspace {now}");
        let problem = plan.problem_with("kubernetes_version", message);
        return Err(problem.help("say which with `--kubernetes-version`"));
    }
    Ok(Some(Arc::clone(earlier)))
}

fn asks_for_another_version(plan: &Plan, packages: &Packages) -> impl Fn(&str) -> bool + use<> {
    let installed = plan.components.iter();
    let installed = installed.filter(|it| it.placement == Some(Placement::Install));
    let installed = installed.map(|it| (it.package.as_ref().unwrap_or(&it.name), &*it.version));
    let declared = plan.declared.iter().map(|declared| &declared.what);
    let declared = declared.filter(|it| it.kind == declarations::Kind::Package);
    let declared = declared.filter_map(|it| Some((&it.name, it.details.get("version")?.as_str()?)));
    let is_new = |(name, version): &(&String, &str)| {
        let mut of_name = packages.iter().filter(|package| package.name == **name);
        !of_name.any(|package| package.has_version(version))
    };
    let names = installed.chain(declared).filter(is_new);
    let names = BTreeSet::from_iter(names.map(|(name, _)| name.clone()));
    move |name| names.contains(name)
}

fn repeat(plan: &mut Plan, pins: &mut Pins, earlier: &Earlier, options: &Options) -> Result<()> {
    if let Some(base) = &pins.base {
        if base.is_local() != plan.builder.makes_disk {
            let why = format!("it cannot start from the earlier build's base, which is {base}");
            let help = format!(
                "use `--builder {}`, or take this builder's base with `--let-go {BASE}`",
                earlier.record.builder
            );
            return Err(Problem::new(plan.cannot(&why)).help(help).into());
        }
        if !base::is_allowed(&plan.settings, base) {
            let message = format!("the workspace names another base than {base}, which is used");
            let help = format!("`--let-go {BASE}` takes the workspace's");
            pins.warning = Some(Problem::new(message).help(help));
        }
        base::pin(&mut plan.settings, base);
    }
    if let Some(snapshot) = &earlier.record.apt_snapshot {
        plan.network.pin_snapshot(snapshot);
    }
    if earlier.has_downloads() && plan.builder.has_gateway {
        plan.network.kept_in = Some(earlier.folder.clone());
    }
    for component in &mut plan.components {
        pins.names.insert(component.name.clone());
        if !options.let_go.has(&component.name) && hold(component, earlier) {
            pins.components
                .insert((component.name.clone(), component.version.clone()));
        }
    }
    Ok(())
}

/// False if the workspace has changed the component, or names its content itself.
fn hold(component: &mut Component, earlier: &Earlier) -> bool {
    let key = (component.name.clone(), component.version.clone());
    let source = component.url.as_deref().map(shown);
    let mut used = earlier.record.components.iter();
    let used = used.find(|it| (&it.name, &it.version, &it.source) == (&key.0, &key.1, &source));
    let Some(used) = used.filter(|_| component.local.is_none() && component.sha256.is_none())
    else {
        return false;
    };
    // A guest on Azure downloads for itself, and only the SBOM says what it got.
    let is_placed_whole = component.kind == Kind::Image
        || (matches!(used.placement, Some(Placement::Cache | Placement::Unpack))
            && !component.is_in_registry());
    let found = earlier.contents.digests.get(&key);
    let found = found.filter(|digests| is_placed_whole && digests.len() == 1);
    if component.download().is_some() {
        component.sha256 = used.sha256.clone().or_else(|| found?.first().cloned());
    }
    true
}

fn follow_lock(plan: &mut Plan, pins: &Pins) {
    match &pins.base {
        Some(base) if base::is_allowed(&plan.settings, base) => base::pin(&mut plan.settings, base),
        Some(base) => {
            plan.settings.unsupported.get_or_insert(format!(
                "`{LOCK}` pins another base, which is {base}; build with `--let-go '*'`, and give \
                 that build to `vhd lock --packages`"
            ));
        }
        None => {}
    }
}

/// Once for a command. A name that is misspelt would leave a package unfixed.
pub fn review<'a>(
    plans: impl IntoIterator<Item = &'a Plan>,
    let_go: &LetGo,
) -> Result<(), Problem> {
    let all = Vec::from_iter(plans.into_iter().filter_map(|plan| plan.pins.as_ref()));
    let all = || all.iter();
    all()
        .filter_map(|pins| pins.warning.as_ref())
        .for_each(crate::report::warning);
    let_go.require_among(&all().flat_map(|pins| &pins.names).collect())
}
