//! Which versions of each target exist.

use super::versions;
use crate::azure::gallery;
use crate::azure::site::{Account, SiteArgs};
use crate::azure::tags;
use crate::host::parallel::side_by_side;
use crate::host::process::Program;
use crate::image::record;
use crate::image::version::ImageVersion;
use crate::plan::azure::settings_of;
use crate::plan::azure_names::Gallery;
use crate::plan::matrix::Row;
use crate::report::Problem;
use crate::workspace::Workspace;
use crate::workspace::manifest::Family;
use anyhow::Result;
use std::collections::BTreeMap;
use std::path::Path;

const LISTINGS_AT_ONCE: usize = 4;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Source {
    /// The Compute Gallery, through `az`
    Gallery,
    /// The repository's tags `v0.YYYYMMDD.PATCH`, which stand for every Linux target
    Tags,
    /// The builds in the workspace's `out` folder
    Out,
}

/// Of one target.
#[derive(Default)]
pub struct History {
    /// The latest first.
    pub usable: Vec<ImageVersion>,
    /// These too, and any that failed or are still being made.
    pub taken: Vec<ImageVersion>,
}

impl History {
    fn of(mut usable: Vec<ImageVersion>) -> Self {
        usable.sort_by_key(|version| std::cmp::Reverse(versions::rank(version)));
        Self {
            taken: usable.clone(),
            usable,
        }
    }
}

/// In the order of `rows`.
pub fn read(
    source: Source,
    workspace: &Workspace,
    rows: &[&Row],
    site: &SiteArgs,
) -> Result<Vec<History>> {
    match source {
        Source::Gallery => from_galleries(workspace, rows, site),
        Source::Tags => from_tags(&workspace.root, rows),
        Source::Out => {
            let folder = |row: &&Row| workspace.root.join("out").join(&row.target.name);
            rows.iter().map(|row| from_folder(&folder(row))).collect()
        }
    }
}

fn from_galleries(workspace: &Workspace, rows: &[&Row], site: &SiteArgs) -> Result<Vec<History>> {
    let mut accounts = BTreeMap::new();
    let mut definitions = Vec::new();
    for row in rows {
        let azure = site.apply(&settings_of(workspace, &row.target)?.azure)?;
        let (Some(group), Some(name)) = (azure.resource_group, azure.gallery) else {
            return Err(Problem::new("it is not known which gallery holds the releases")
                .help("pass `--resource-group` and `--gallery`, or set `AZURE_RESOURCE_GROUP_NAME` and `SIG_GALLERY_NAME`")
                .help("`--from tags` and `--from out` need no Azure")
                .into());
        };
        let named = azure.gallery_subscription.or(azure.subscription);
        if !accounts.contains_key(&named) {
            accounts.insert(named.clone(), Account::sign_in(named.as_deref())?.id);
        }
        let subscription = accounts[&named].clone();
        definitions.push((
            Gallery {
                subscription,
                group,
                name,
            },
            &row.definition,
        ));
    }
    let list = |(gallery, definition): &(Gallery, &String)| {
        let mut all = gallery::versions(gallery, definition)?;
        all.retain(|version| version.tags.get(tags::TEMPORARY).is_none());
        let read = |version: &gallery::Version| versions::read(&version.name);
        let usable = all.iter().filter(|version| version.has_succeeded());
        Ok(History {
            taken: all.iter().filter_map(read).collect(),
            ..History::of(usable.filter_map(read).collect())
        })
    };
    side_by_side(&definitions, LISTINGS_AT_ONCE, list)
        .into_iter()
        .collect()
}

fn from_tags(root: &Path, rows: &[&Row]) -> Result<Vec<History>> {
    let tags = Program::new(
        "list the tags",
        "git",
        ["tag", "--no-column", "--list", "v0.*"],
    );
    let tags = tags.within(root).read()?;
    let history = |row: &&Row| match row.target.family {
        Family::Linux => History::of(tags.lines().filter_map(versions::from_tag).collect()),
        Family::Windows => History::default(),
    };
    Ok(rows.iter().map(history).collect())
}

fn from_folder(folder: &Path) -> Result<History> {
    let mut found = Vec::new();
    if folder.is_dir() {
        for entry in fs_err::read_dir(folder)? {
            let entry = entry?;
            if entry.path().join(record::FILE_NAME).is_file() {
                found.extend(versions::read(&entry.file_name().to_string_lossy()));
            }
        }
    }
    Ok(History::of(found))
}
