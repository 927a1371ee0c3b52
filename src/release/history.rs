//! Which versions of each target exist.

use super::{latest, versions};
use crate::azure::gallery;
use crate::azure::site::{Account, SiteArgs};
use crate::azure::tags;
use crate::host::parallel::side_by_side;
use crate::host::process::Program;
use crate::image::record;
use crate::image::version::ImageVersion;
use crate::plan::azure::settings_of;
use crate::plan::matrix::{Matrix, Row};
use crate::report::Problem;
use crate::workspace::azure_names::{Gallery, VersionId};
use crate::workspace::manifest::Family;
use anyhow::Result;
use chrono::NaiveDate;
use serde::Serialize;
use std::path::Path;

const LISTINGS_AT_ONCE: usize = 4;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Source {
    /// The Compute Gallery, through `az`
    Gallery,
    /// The repository's tags `v0.YYYYMMDD.PATCH`, which stand for every Linux target
    Tags,
    /// The builds in the workspace's `out` folder
    Out,
}

pub struct History {
    target: String,
    /// The latest first.
    pub(super) usable: Vec<ImageVersion>,
    /// These too, and any that failed everywhere or are still being made.
    taken: Vec<ImageVersion>,
    /// Usable by name, and never the latest.
    withdrawn: Vec<ImageVersion>,
}

#[derive(Serialize)]
pub struct Listed<'a> {
    pub target: &'a str,
    /// This and `end_of_life` are null for a target that has no image.
    pub version: Option<&'a str>,
    pub end_of_life: Option<NaiveDate>,
    pub supported: bool,
    pub withdrawn: bool,
}

impl History {
    fn of(row: &Row, mut usable: Vec<ImageVersion>) -> Self {
        usable.sort_by_key(|version| std::cmp::Reverse(versions::rank(version)));
        Self {
            target: row.target.name.clone(),
            taken: usable.clone(),
            withdrawn: Vec::new(),
            usable,
        }
    }

    fn listed<'a>(&'a self, version: Option<&'a ImageVersion>, today: NaiveDate) -> Listed<'a> {
        let end_of_life = version.map(|version| versions::end_of_life(version.date));
        Listed {
            target: &self.target,
            version: version.map(ImageVersion::as_str),
            end_of_life,
            supported: end_of_life.is_some_and(|end| today < end),
            withdrawn: version.is_some_and(|version| self.withdrawn.contains(version)),
        }
    }
}

/// The latest of each target, or else all that are supported.
pub fn list(histories: &[History], today: NaiveDate, only_latest: bool) -> Vec<Listed<'_>> {
    let mut listed = Vec::new();
    for history in histories {
        let mut all = history
            .usable
            .iter()
            .map(|it| history.listed(Some(it), today));
        match only_latest {
            true => listed.push(
                all.find(|entry| !entry.withdrawn)
                    .unwrap_or(history.listed(None, today)),
            ),
            false => listed.extend(all.filter(|entry| entry.supported)),
        }
    }
    listed
}

/// The next version that is free for all the targets: of `today`, or a patch of `released`.
pub fn next(
    histories: &[History],
    today: NaiveDate,
    released: Option<ImageVersion>,
) -> Result<ImageVersion, Problem> {
    let taken = Vec::from_iter(histories.iter().flat_map(|history| history.taken.clone()));
    let Some(released) = released else {
        return versions::next_release(today, &taken);
    };
    if !taken
        .iter()
        .map(versions::rank)
        .any(|rank| rank == versions::rank(&released))
    {
        let message = format!("none of these targets has version `{released}` to fix");
        return Err(
            Problem::new(message).help("`vhd release supported` lists those that they have")
        );
    }
    versions::next_free(&released, &taken)
}

/// In the order of `rows`.
pub fn read(
    source: Source,
    matrix: &Matrix<'_>,
    rows: &[&Row],
    site: &SiteArgs,
) -> Result<Vec<History>> {
    let root = &matrix.workspace.root;
    match source {
        Source::Gallery => from_galleries(matrix, rows, site),
        Source::Tags => from_tags(root, rows),
        Source::Out => rows.iter().map(|row| from_out(root, row)).collect(),
    }
}

/// Where the target's releases are. It signs in.
pub fn gallery_of(matrix: &Matrix<'_>, row: &Row, site: &SiteArgs) -> Result<Gallery> {
    let azure = site.apply(&settings_of(matrix, &row.target)?.azure)?;
    let (Some(group), Some(name)) = (azure.resource_group, azure.gallery) else {
        return Err(Problem::new("it is not known which gallery holds the releases")
            .help("pass `--resource-group` and `--gallery`, or set `AZURE_RESOURCE_GROUP_NAME` and `SIG_GALLERY_NAME`")
            .into());
    };
    let named = azure.gallery_subscription.or(azure.subscription);
    Ok(Gallery {
        subscription: Account::sign_in(named.as_deref())?.id,
        group,
        name,
    })
}

fn from_galleries(matrix: &Matrix<'_>, rows: &[&Row], site: &SiteArgs) -> Result<Vec<History>> {
    let mut definitions = Vec::new();
    for row in rows {
        let gallery = gallery_of(matrix, row, site).map_err(|mut error| {
            if let Some(problem) = error.downcast_mut::<Problem>() {
                *problem = problem
                    .clone()
                    .help("`--from tags` and `--from out` need no Azure");
            }
            error
        })?;
        definitions.push((gallery, *row));
    }
    let list = |(gallery, row): &(Gallery, &Row)| {
        let mut all = gallery::versions(gallery, &row.definition)?;
        if all.is_empty() {
            gallery::warn_if_missing(gallery)?;
        }
        all.retain(|version| version.tags.get(tags::TEMPORARY).is_none());
        let read = |version: &gallery::Version| versions::read(&version.name);
        let mut usable = Vec::new();
        for version in &all {
            if is_usable(gallery, &row.definition, version)? {
                usable.extend(read(version));
            }
        }
        let withdrawn = all.iter().filter(|version| latest::is_withdrawn(version));
        Ok(History {
            taken: all.iter().filter_map(read).collect(),
            withdrawn: withdrawn.filter_map(read).collect(),
            ..History::of(row, usable)
        })
    };
    side_by_side(&definitions, LISTINGS_AT_ONCE, list)
        .into_iter()
        .collect()
}

fn is_usable(gallery: &Gallery, definition: &str, listed: &gallery::Version) -> Result<bool> {
    // `Updating` is the state of a release that is being widened or withdrawn.
    if listed.provisioning_state != "Failed" {
        return Ok(listed.has_succeeded() || listed.provisioning_state == "Updating");
    }
    // A list does not say whether it has failed in all its regions.
    let id = VersionId {
        gallery: gallery.clone(),
        definition: definition.to_owned(),
        version: listed.name.clone(),
    };
    Ok(gallery::find(&id)?.is_some_and(|version| version.serves()))
}

fn from_tags(root: &Path, rows: &[&Row]) -> Result<Vec<History>> {
    let tags = Program::new(
        "list the tags",
        "git",
        ["tag", "--no-column", "--list", "v0.*"],
    );
    let tags = tags.within(root).read()?;
    let history = |row: &&Row| match row.target.family {
        Family::Linux => History::of(row, tags.lines().filter_map(versions::from_tag).collect()),
        Family::Windows => History::of(row, Vec::new()),
    };
    Ok(rows.iter().map(history).collect())
}

fn from_out(root: &Path, row: &Row) -> Result<History> {
    let (folder, mut found) = (root.join("out").join(&row.target.name), Vec::new());
    if folder.is_dir() {
        for entry in fs_err::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path().join(record::FILE_NAME);
            if path.is_file() && !record::Record::read(&path).is_ok_and(|it| it.quick) {
                found.extend(versions::read(&entry.file_name().to_string_lossy()));
            }
        }
    }
    Ok(History::of(row, found))
}
