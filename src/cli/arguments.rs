//! Flags that several commands share.

use crate::host;
use crate::image::version::{Form, ImageVersion};
use crate::plan::components::local::Given;
use crate::plan::matrix::Matrix;
use crate::plan::{Options, Plan};
use crate::report::Problem;
use crate::workspace::manifest::Family;
use anyhow::Result;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "table")]
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum ReviewFormat {
    Text,
    Json,
    /// For a comment on a pull request
    Markdown,
}

/// What a plan takes from the command line and the host.
#[derive(clap::Args)]
pub struct PlanArgs {
    /// Take a component from this file; repeatable. Local builders also read such entries from
    /// `VHD_LOCAL`, one per line
    #[arg(long, value_name = "NAME[@VERSION]=PATH")]
    local: Vec<String>,
}

impl PlanArgs {
    pub fn options(&self) -> Result<Options> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let host_env = names.filter_map(|name| Some((name.clone(), host::variable(&name)?)));
        Ok(Options {
            host_env: host_env.collect(),
            bake: false,
            local: Given::parse_all(&self.local, host::variable("VHD_LOCAL").as_deref())?,
        })
    }
}

#[derive(clap::Args)]
pub struct VersionArgs {
    /// `YYYYMM.DD.PATCH`, `today`, or on Windows `BUILD.UBR.YYMMDD`; repeat as `SELECTOR=V` for
    /// some targets [env: IMAGE_VERSION]
    #[arg(long, value_name = "V")]
    image_version: Vec<String>,
}

/// The versions that were asked for. The clock has been read by now, once.
pub struct Versions {
    for_all: Option<ImageVersion>,
    /// By target; a later entry wins.
    for_some: Vec<(String, ImageVersion)>,
}

impl VersionArgs {
    pub fn read(&self, matrix: &Matrix<'_>) -> Result<Versions, Problem> {
        let today = ImageVersion::linux(chrono::Utc::now().date_naive(), 0);
        let parse = |text: &str| match text.trim() {
            text if text.eq_ignore_ascii_case("today") => Ok(today.clone()),
            text => ImageVersion::parse(text),
        };
        let mut versions = Versions {
            for_all: None,
            for_some: Vec::new(),
        };
        for given in self
            .image_version
            .iter()
            .filter(|given| host::is_set(given))
        {
            if let Some((selector, text)) = given.split_once('=') {
                for row in matrix.select(&[selector])? {
                    versions
                        .for_some
                        .push((row.target.name.clone(), parse(text)?));
                }
            } else if versions.for_all.replace(parse(given)?).is_some() {
                return Err(
                    Problem::new("`--image-version` is given twice for all targets")
                        .help("write `SELECTOR=V` for those that differ"),
                );
            }
        }
        if versions.for_all.is_none() {
            versions.for_all = host::variable("IMAGE_VERSION")
                .as_deref()
                .map(parse)
                .transpose()?;
        }
        Ok(versions)
    }
}

impl Versions {
    pub fn find(&self, plan: &Plan) -> Result<Option<ImageVersion>, Problem> {
        let name = &plan.target.name;
        let own = self.for_some.iter().rfind(|(target, _)| target == name);
        let Some(version) = own.map(|(_, version)| version).or(self.for_all.as_ref()) else {
            return Ok(None);
        };
        match (plan.target.family, version.form) {
            (Family::Linux, Form::Windows { .. }) => Err(Problem::new(format!(
                "`{version}` is a Windows version, and `{name}` is Linux"
            ))
            .help("write `YYYYMM.DD.PATCH`")),
            (Family::Windows, Form::Linux { .. }) => {
                let settings = &plan.settings;
                let level = settings
                    .patch_level
                    .as_ref()
                    .or(settings.base.version.as_ref());
                let derived = level.and_then(|level| version.for_windows(level));
                derived.map(Some).ok_or_else(|| {
                    Problem::new(format!("the patch level of `{name}` is not known"))
                        .help("pin `base.version`, set `patch_level`, or give `BUILD.UBR.YYMMDD`")
                })
            }
            _ => Ok(Some(version.clone())),
        }
    }

    pub fn require(&self, plan: &Plan) -> Result<ImageVersion, Problem> {
        self.find(plan)?.ok_or_else(|| {
            Problem::new(format!("`{}` has no image version", plan.target.name))
                .help("pass `--image-version YYYYMM.DD.PATCH` or set `IMAGE_VERSION`")
                .help("`--image-version today` takes today's date in UTC")
        })
    }
}
