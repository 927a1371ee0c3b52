//! The workspace's `[serve]`, resolved once: each distro with its plan and its place in a gallery.

use super::request::Field;
use crate::image::version::ImageVersion;
use crate::plan::matrix::{Matrix, Row};
use crate::plan::{Options, Plan};
use crate::release::versions;
use crate::report::Problem;
use crate::workspace::serve::DistroEntry;
use crate::workspace::values::glob;
use crate::workspace::{Author, Workspace};
use anyhow::Result;
use std::collections::BTreeMap;

pub struct Distros {
    pub by_name: BTreeMap<String, Distro>,
    pub required_galleries: Vec<String>,
    /// By target.
    plans: BTreeMap<String, Plan>,
}

pub struct Distro {
    target: Option<String>,
    /// `None` if the caller brings its own.
    pub image: Option<Image>,
}

pub struct Image {
    /// A key of the request's galleries, or with `resource_group` a name.
    pub gallery: String,
    pub resource_group: Option<String>,
    pub definition: String,
    pub version: Version,
}

pub enum Version {
    /// Of an image that the workspace does not build.
    Fixed(String),
    /// The latest release of the target, or just the pinned one.
    Released {
        target: String,
        pin: Option<ImageVersion>,
    },
}

impl Distros {
    /// A distro whose target is not among `rows` is left out.
    pub fn new(matrix: &Matrix<'_>, rows: &[&Row], options: &Options) -> Result<Self> {
        let (mut by_name, mut plans) = (BTreeMap::new(), BTreeMap::new());
        let documents = || matrix.workspace.with_defaults();
        let entries = documents().flat_map(|document| {
            let distros = document.manifest.serve.distros.iter();
            distros.map(move |(name, entry)| (name, (entry, document)))
        });
        let mut written = BTreeMap::new();
        written.extend(entries);
        for unwanted in left_out(matrix.workspace)? {
            written.retain(|name: &&String, _| !unwanted.is_match(name));
        }
        for (name, (entry, document)) in written {
            let placed = |problem: Problem| problem.at(&document.origin(entry));
            let row = match entry.target.as_deref().map(|it| matrix.select_one(it)) {
                Some(Err(_)) if document.author == Author::Builtin => continue,
                Some(Ok(row)) if !rows.iter().any(|it| it.target == row.target) => continue,
                row => row.transpose().map_err(placed)?,
            };
            by_name.insert(name.clone(), Distro::new(entry, row).map_err(placed)?);
            if let Some(Row { target, .. }) = row.filter(|it| !plans.contains_key(&it.target.name))
            {
                let plan = Plan::new(matrix, target, matrix.release_builder, options)?;
                crate::node::require_virtual_machine(&plan).map_err(placed)?;
                plans.insert(target.name.clone(), plan);
            }
        }
        if by_name.is_empty() {
            let problem = Problem::new("none of these targets has a distro's name");
            return Err(problem.help("add one under `[serve.distros]`").into());
        }
        let required = documents()
            .rev()
            .find_map(|it| it.manifest.serve.required_galleries.clone());
        Ok(Self {
            by_name,
            required_galleries: required.unwrap_or_default(),
            plans,
        })
    }

    /// The one that `field` names.
    pub fn named(&self, field: &Field<'_>) -> Option<&Distro> {
        let name = field.required()?;
        self.by_name.get(name).or_else(|| {
            let near = Problem::unknown("distro", name, self.by_name.keys()).help;
            let near = String::from_iter(near.iter().map(|it| format!("; {it}")));
            field.fault(format!("names no distro of this service{near}"));
            None
        })
    }

    pub fn plan_of(&self, distro: &Distro) -> Option<&Plan> {
        self.plans.get(distro.target.as_ref()?)
    }

    /// Whether a reply can name a release of this target.
    pub fn needs_releases_of(&self, row: &Row) -> bool {
        let mut with_image = self.by_name.values().filter(|it| it.image.is_some());
        with_image.any(|it| it.target.as_ref() == Some(&row.target.name))
    }
}

fn left_out(workspace: &Workspace) -> Result<Vec<globset::GlobMatcher>, Problem> {
    let patterns = workspace.entries(|manifest| &manifest.serve.leave_out);
    patterns
        .map(|it| glob(&it).map_err(|problem| problem.at(&it.origin())))
        .collect()
}

impl Distro {
    fn new(entry: &DistroEntry, row: Option<&Row>) -> Result<Self, Problem> {
        let entry = entry.clone();
        let target = row.map(|row| row.target.name.clone());
        let incomplete = || {
            Problem::new("a distro needs `target`, or else `gallery`, `definition` and `version`")
        };
        let Some(gallery) = entry.gallery else {
            if entry
                .resource_group
                .or(entry.definition)
                .or(entry.version)
                .is_some()
            {
                return Err(Problem::new(
                    "`resource_group`, `definition` and `version` need `gallery`",
                ));
            }
            return Ok(Self {
                target: Some(target.ok_or_else(incomplete)?),
                image: None,
            });
        };
        let read = |pin: String| versions::read(&pin).map_or_else(|| ImageVersion::parse(&pin), Ok);
        let version = match target.clone() {
            Some(target) => Version::Released {
                target,
                pin: entry.version.map(read).transpose()?,
            },
            None => Version::Fixed(entry.version.ok_or_else(incomplete)?),
        };
        let definition = entry.definition.or(row.map(|it| it.definition.clone()));
        let image = Image {
            gallery,
            resource_group: entry.resource_group,
            definition: definition.ok_or_else(incomplete)?,
            version,
        };
        Ok(Self {
            target,
            image: Some(image),
        })
    }
}
