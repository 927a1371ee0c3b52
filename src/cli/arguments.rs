//! Flags that several commands share.

use crate::builder;
use crate::host;
use crate::plan::components::local::Given;
use crate::plan::matrix::Matrix;
use crate::plan::versions::Versions;
use crate::plan::{Capabilities, Options};
use crate::report::{self, Problem};
use crate::workspace::release::KubernetesRelease;
use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use std::fmt::Display;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Output {
    /// How to print the result
    #[arg(long, value_enum, default_value = "text", global = true)]
    format: Format,
}

impl Output {
    pub fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    pub fn print<T: Display>(&self, json: &impl Serialize, text: impl FnOnce() -> T) -> Result<()> {
        match self.format {
            Format::Json => report::json(json),
            Format::Text => report::data(text()),
        }
    }
}

pub fn builder_flag() -> impl TypedValueParser<Value = &'static Capabilities> {
    let all = builder::ALL.map(|builder| builder.capabilities());
    PossibleValuesParser::new(all.map(|one| PossibleValue::new(one.name).help(one.about)))
        .try_map(|name| builder::named(&name).map(|builder| builder.capabilities()))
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

    #[command(flatten)]
    pub release: ReleaseArgs,
}

#[derive(clap::Args)]
pub struct ReleaseArgs {
    /// The release of Kubernetes, such as 1.34.3, for targets that hold just one
    #[arg(long, value_name = "V")]
    pub kubernetes_version: Option<KubernetesRelease>,
}

impl PlanArgs {
    pub fn options(&self) -> Result<Options> {
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let host_env = names.filter_map(|name| Some((name.clone(), host::variable(&name)?)));
        Ok(Options {
            host_env: host_env.collect(),
            local: Given::parse_all(&self.local, host::variable("VHD_LOCAL").as_deref())?,
            ..Options::default()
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

impl VersionArgs {
    pub fn read(&self, matrix: &Matrix<'_>) -> Result<Versions, Problem> {
        let today = chrono::Utc::now().date_naive();
        Versions::parse(
            &self.image_version,
            host::variable("IMAGE_VERSION"),
            today,
            matrix,
        )
    }
}
