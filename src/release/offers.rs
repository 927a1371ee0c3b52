//! The versions of a target that a new machine may be given.

use super::history::{self, Source};
use super::{latest, publish_info, versions};
use crate::azure::site::{SiteArgs, region};
use crate::azure::{gallery, tags};
use crate::image::record;
use crate::image::version::ImageVersion;
use crate::plan::matrix::{Matrix, Row};
use crate::workspace::azure_names::VersionId;
use anyhow::Result;
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::Path;

pub struct Offer {
    pub version: ImageVersion,
    /// Only a gallery knows them.
    regions: Option<BTreeSet<String>>,
}

impl Offer {
    /// An empty name stands for any region.
    pub fn is_in(&self, name: &str) -> bool {
        let regions = self.regions.as_ref().filter(|_| !name.is_empty());
        regions.is_none_or(|regions| regions.contains(&region(name)))
    }
}

/// The latest first, and none that is a candidate or withdrawn.
pub fn read(source: Source, matrix: &Matrix<'_>, row: &Row, site: &SiteArgs) -> Result<Vec<Offer>> {
    if source == Source::Gallery {
        return from_gallery(matrix, row, site);
    }
    let builds = matrix.workspace.root.join("out").join(&row.target.name);
    let histories = history::read(source, matrix, &[row], site)?;
    let found = histories.into_iter().flat_map(|history| history.usable);
    let released =
        found.filter(|it| source == Source::Tags || is_release(&builds.join(it.as_str())));
    let anywhere = |version| Offer {
        version,
        regions: None,
    };
    Ok(released.map(anywhere).collect())
}

/// A build on Azure is a candidate until it is published.
fn is_release(folder: &Path) -> bool {
    #[derive(Deserialize)]
    struct Built {
        candidate: Option<IgnoredAny>,
    }
    let record = fs_err::read(folder.join(record::FILE_NAME)).unwrap_or_default();
    serde_json::from_slice(&record).is_ok_and(|built: Built| {
        built.candidate.is_none() || folder.join(publish_info::FILE_NAME).is_file()
    })
}

fn from_gallery(matrix: &Matrix<'_>, row: &Row, site: &SiteArgs) -> Result<Vec<Offer>> {
    let gallery = history::gallery_of(matrix, row, site)?;
    let listed = gallery::versions(&gallery, &row.definition)?;
    if listed.is_empty() {
        gallery::warn_if_missing(&gallery)?;
    }
    let mut offers = Vec::new();
    for one in listed {
        let is_candidate = one.tags.get(tags::TEMPORARY).is_some();
        let Some(version) = versions::read(&one.name).filter(|_| !is_candidate) else {
            continue;
        };
        let offered = latest::exclusions(&one).filter(|(_, is_excluded)| !is_excluded);
        let mut regions = BTreeSet::from_iter(offered.map(|(name, _)| name));
        match one.provisioning_state.as_str() {
            "Succeeded" => {}
            // It is being widened, or has failed somewhere. A list does not say where it has arrived.
            "Updating" | "Failed" => {
                let found = gallery::find(&VersionId {
                    gallery: gallery.clone(),
                    definition: row.definition.clone(),
                    version: one.name,
                })?;
                let states = found.iter().flat_map(gallery::Version::regions);
                let whole = states.filter(|it| it.state == "Completed");
                regions = &regions & &whole.map(|it| region(&it.region)).collect();
            }
            _ => regions.clear(),
        }
        if !regions.is_empty() {
            let regions = Some(regions);
            offers.push(Offer { version, regions });
        }
    }
    offers.sort_by_key(|offer| Reverse(versions::rank(&offer.version)));
    Ok(offers)
}
