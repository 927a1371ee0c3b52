//! Brings `vhd.lock` up to date.

use crate::azure::{base, site::SiteArgs};
use crate::components::lock::{LOCK, Lock, Snapshot};
use crate::components::system::System;
use crate::components::{Component, shown};
use crate::fetch::Fetcher;
use crate::host::{cancel, files};
use crate::image::earlier::Earlier;
use crate::plan::azure::settings_of;
use crate::plan::components::{self, locked};
use crate::plan::matrix::Matrix;
use crate::plan::network::Network;
use crate::report::progress::Progress;
use crate::report::{self, Problem};
use crate::workspace::MANIFEST;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Request {
    /// Names, SKUs or globs of targets; all, if left out
    selectors: Vec<String>,

    /// Also lock anew what is locked already
    #[arg(long)]
    update: bool,

    /// Also pin each marketplace base that is `latest`, which asks Azure through `az`
    #[arg(long)]
    bases: bool,

    /// Pin apt's sources to a moment: `YYYYMMDDTHHMMSSZ`, `now`, or `none` to lift the pin
    #[arg(long, value_name = "WHEN")]
    apt_snapshot: Option<String>,

    /// Pin the base and the OS packages of a target to those of this build, repeatably; `none`
    /// lifts the pins of the selected targets. Without a selector, no download is locked
    #[arg(long, value_name = "BUILD")]
    packages: Vec<PathBuf>,
}

#[derive(Default, Serialize)]
pub struct Changes {
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
}

pub fn update(matrix: &Matrix<'_>, request: &Request) -> Result<Changes> {
    let workspace = matrix.workspace;
    if !workspace.root.join(MANIFEST).exists() {
        return Err(Problem::new("there is no workspace to lock")
            .help("run `vhd init`")
            .into());
    }
    let catalog = components::catalog(workspace)?;
    components::warnings(workspace, &catalog)
        .iter()
        .for_each(report::warning);
    let mut lock = Lock::read(workspace)?.unwrap_or_default();
    lock.builtin = locked::builtin_digest(workspace)?;
    if let Some(when) = &request.apt_snapshot {
        lock.apt_snapshot = snapshot(when)?;
        if lock.apt_snapshot.is_some() {
            require_snapshot_sources(request, matrix)?;
        }
    }
    let mut changes = lock_systems(request, matrix, &mut lock)?;
    cancel::watch()?;
    if request.packages.is_empty() || !request.selectors.is_empty() {
        lock_downloads(request, matrix, &mut lock, &mut changes)?;
    }
    if request.bases {
        lock_bases(request, matrix, &mut lock, &mut changes)?;
    }
    changes.removed.extend(locked::prune(matrix, &mut lock)?);
    files::write_atomically(&workspace.root.join(LOCK), lock.text()?)?;
    Ok(changes)
}

fn snapshot(when: &str) -> Result<Option<Snapshot>, Problem> {
    let now = chrono::Utc::now().format(Snapshot::PATTERN).to_string();
    let snapshot = match when.to_lowercase().as_str() {
        "none" => return Ok(None),
        "now" => Snapshot(now.clone()),
        _ => Snapshot::try_from(when.to_uppercase()).map_err(Problem::new)?,
    };
    if snapshot.0 > now {
        return Err(Problem::new(format!(
            "the snapshot {when} is in the future, and would still change"
        )));
    }
    Ok(Some(snapshot))
}

/// A snapshot holds only the sources that `network.snapshots` maps.
fn require_snapshot_sources(request: &Request, matrix: &Matrix<'_>) -> Result<()> {
    let network = Network::of(matrix.workspace)?;
    let rows = matrix.select(&request.selectors)?;
    let mut unmapped = Vec::new();
    for row in &rows {
        let sources = settings_of(matrix, &row.target)?.apt_sources;
        if !network.has_snapshot_of(sources.as_deref()) {
            unmapped.push(row.target.name.as_str());
        }
    }
    let problem = Problem::new(format!(
        "an apt snapshot has no effect on {}",
        unmapped.join(", ")
    ))
    .help("those that use apt are not built under a snapshot until `[network.snapshots]` maps their sources")
    .help("`vhd lock --packages BUILD` pins the packages of apt and of rpm");
    match unmapped.len() {
        0 => Ok(()),
        count if count == rows.len() => Err(problem.into()),
        _ => {
            report::warning(&problem);
            Ok(())
        }
    }
}

fn lock_systems(request: &Request, matrix: &Matrix<'_>, lock: &mut Lock) -> Result<Changes> {
    let mut changes = Changes::default();
    let label = |system: &System| format!("the OS packages of {}", system.target);
    let place = |system: &System| (system.target.clone(), system.base.is_local());
    for given in &request.packages {
        if given.as_os_str().eq_ignore_ascii_case("none") {
            let rows = matrix.select(&request.selectors)?;
            let is_selected = |name: &String| rows.iter().any(|row| row.target.name == *name);
            let lifted = lock.systems.extract_if(.., |it| is_selected(&it.target));
            changes.removed.extend(lifted.map(|system| label(&system)));
            continue;
        }
        let build = Earlier::read(given)?;
        matrix.select(&[&build.record.target])?;
        if build.contents.packages.is_empty() {
            let message = format!("`{}` lists no package of apt or rpm", given.display());
            return Err(Problem::new(message).into());
        }
        let system = System {
            target: build.record.target,
            base: build.record.base,
            packages: build.contents.packages,
        };
        match lock
            .systems
            .iter()
            .position(|it| place(it) == place(&system))
        {
            Some(at) if lock.systems[at] == system => continue,
            Some(at) => changes.changed.push(label(&lock.systems.remove(at))),
            None => changes.added.push(label(&system)),
        }
        lock.systems.push(system);
    }
    lock.systems.sort_by_key(place);
    Ok(changes)
}

fn lock_downloads(
    request: &Request,
    matrix: &Matrix<'_>,
    lock: &mut Lock,
    changes: &mut Changes,
) -> Result<()> {
    let all = locked::of_targets(matrix, &request.selectors)?;
    let mut seen = BTreeSet::new();
    let is_wanted = |c: &&Component| {
        c.download().is_some()
            && (request.update || lock.sha256_of(c).is_none())
            && seen.insert((c.name.clone(), c.version.clone(), c.url.clone()))
    };
    let wanted: Vec<_> = all.iter().filter(is_wanted).collect();
    let fetcher = Fetcher::new(&Network::of(matrix.workspace)?, false)?;
    let fetched = fetcher.inspect(&wanted, &Progress::new("lock"))?;
    for (component, fetched) in wanted.into_iter().zip(fetched) {
        let name = shown(component.download().unwrap_or_default());
        match lock.sha256_of(component) {
            None => changes.added.push(name),
            Some(old) if old != fetched.sha256 => changes.changed.push(name),
            Some(_) => {}
        }
        lock.record(component, &fetched.sha256, fetched.size);
    }
    Ok(())
}

fn lock_bases(
    request: &Request,
    matrix: &Matrix<'_>,
    lock: &mut Lock,
    changes: &mut Changes,
) -> Result<()> {
    let mut seen = BTreeSet::new();
    for row in matrix.select(&request.selectors)? {
        let name = row.base.as_ref().and_then(locked::open_base);
        let name = name.filter(|name| request.update || !lock.bases.contains_key(name));
        let Some(name) = name.filter(|name| seen.insert(name.clone())) else {
            continue;
        };
        let settings = settings_of(matrix, &row.target)?;
        let version = base::latest(&name, &SiteArgs::default().apply(&settings.azure)?)?;
        match lock.bases.insert(name.clone(), version.clone()) {
            None => changes.added.push(name),
            Some(old) if old != version => changes.changed.push(name),
            Some(_) => {}
        }
    }
    Ok(())
}
