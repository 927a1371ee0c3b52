use super::arguments::Format;
use crate::azure::{base, site::SiteArgs};
use crate::components::lock::{LOCK, Lock, Snapshot};
use crate::components::{Component, shown};
use crate::fetch::Fetcher;
use crate::host::{cancel, files};
use crate::plan::components::{self, locked};
use crate::plan::matrix::Matrix;
use crate::plan::network::Network;
use crate::report::progress::Progress;
use crate::report::{self, Problem};
use crate::workspace::MANIFEST;
use anyhow::Result;
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::Path;

/// Record each download's SHA-256 and each image's digest in `vhdbuilder/vhd.lock`
///
/// What is locked already stays as it is, and what no target uses any more is dropped.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd lock 'ubuntu-24.04-*' --apt-snapshot now")]
pub struct Args {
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

    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Default, Serialize)]
struct Changes {
    added: Vec<String>,
    changed: Vec<String>,
    removed: Vec<String>,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    super::with_matrix(directory, |matrix| {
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
        if let Some(when) = &args.apt_snapshot {
            lock.apt_snapshot = snapshot(when)?;
        }
        cancel::watch()?;
        let mut changes = lock_downloads(args, matrix, &mut lock)?;
        if args.bases {
            lock_bases(args, matrix, &mut lock, &mut changes)?;
        }
        changes.removed = locked::prune(matrix, &mut lock)?;
        files::write_atomically(&workspace.root.join(LOCK), lock.text()?)?;
        match args.format {
            Format::Json => report::json(&changes),
            Format::Text => report::data(describe(&changes)),
        }
    })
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

fn lock_downloads(args: &Args, matrix: &Matrix<'_>, lock: &mut Lock) -> Result<Changes> {
    let all = locked::of_targets(matrix, &args.selectors)?;
    let mut seen = BTreeSet::new();
    let is_wanted = |c: &&Component| {
        c.download().is_some()
            && (args.update || lock.sha256_of(c).is_none())
            && seen.insert((c.name.clone(), c.version.clone(), c.url.clone()))
    };
    let wanted: Vec<_> = all.iter().filter(is_wanted).collect();
    let fetcher = Fetcher::new(&Network::of(matrix.workspace)?, false)?;
    let fetched = fetcher.inspect(&wanted, &Progress::new("lock"))?;
    let mut changes = Changes::default();
    for (component, fetched) in wanted.into_iter().zip(fetched) {
        let name = shown(component.download().unwrap_or_default());
        match lock.sha256_of(component) {
            None => changes.added.push(name),
            Some(old) if old != fetched.sha256 => changes.changed.push(name),
            Some(_) => {}
        }
        lock.record(component, &fetched.sha256, fetched.size);
    }
    Ok(changes)
}

fn lock_bases(
    args: &Args,
    matrix: &Matrix<'_>,
    lock: &mut Lock,
    changes: &mut Changes,
) -> Result<()> {
    let mut seen = BTreeSet::new();
    for row in matrix.select(&args.selectors)? {
        let name = row.base.as_ref().and_then(locked::open_base);
        let name = name.filter(|name| args.update || !lock.bases.contains_key(name));
        let Some(name) = name.filter(|name| seen.insert(name.clone())) else {
            continue;
        };
        let settings = crate::plan::azure::settings_of(matrix.workspace, &row.target)?;
        let version = base::latest(&name, &SiteArgs::default().apply(&settings.azure)?)?;
        match lock.bases.insert(name.clone(), version.clone()) {
            None => changes.added.push(name),
            Some(old) if old != version => changes.changed.push(name),
            Some(_) => {}
        }
    }
    Ok(())
}

fn describe(changes: &Changes) -> String {
    let lists = [
        ("added", &changes.added),
        ("changed", &changes.changed),
        ("removed", &changes.removed),
    ];
    let lines = lists
        .iter()
        .flat_map(|(verb, names)| names.iter().map(move |name| format!("{verb} {name}\n")));
    format!("{}{LOCK} is up to date", lines.collect::<String>())
}
