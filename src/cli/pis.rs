//! The part of `vhd build` that pre-provisions.

use super::arguments::Versions;
use crate::build::pis::{Bake, Source};
use crate::build::{Job, Options};
use crate::image::locate;
use crate::image::record::Record;
use crate::node::config::NodeConfig;
use crate::plan::matrix::Matrix;
use crate::plan::{self, Plan};
use crate::report::Problem;
use anyhow::Result;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct PisArgs {
    /// Also pre-provision each image with this node config, into `pis/<name>/` below it
    #[arg(long, value_name = "NODE_CONFIG")]
    pis: Option<PathBuf>,

    /// Pre-provision this image instead of building one: its output folder or VHD
    #[arg(long, value_name = "IMAGE", requires = "pis")]
    from: Option<PathBuf>,
}

/// What one target of `vhd build` comes to.
pub enum Task {
    Build(Box<Job>),
    Bake(Box<Bake>),
}

impl PisArgs {
    pub fn task(
        &self,
        matrix: &Matrix<'_>,
        plan: Plan,
        plan_options: &plan::Options,
        versions: &Versions,
        options: &Options,
    ) -> Result<Task> {
        let build = |plan: Plan| -> Result<_> {
            let version = versions.require(&plan)?;
            Ok(Box::new(Job::new(plan, version, options)?))
        };
        let Some(config) = self.pis.as_deref().map(NodeConfig::read).transpose()? else {
            return Ok(Task::Build(build(plan)?));
        };
        let source = match self.from.as_deref().map(locate::build).transpose()? {
            None => Source::Job(build(plan.clone())?),
            Some((folder, parent)) => {
                if let Some(asked) = versions
                    .find(&plan)?
                    .filter(|asked| asked.as_str() != parent.image_version)
                {
                    let message = format!(
                        "a bake keeps its parent's version, {}, and cannot be {asked}",
                        parent.image_version
                    );
                    return Err(Problem::new(message)
                        .help("leave out `--image-version` and `IMAGE_VERSION`")
                        .into());
                }
                Source::Image(folder, Box::new(parent))
            }
        };
        Ok(Task::Bake(Box::new(Bake::new(
            matrix,
            &plan,
            plan_options,
            &config,
            source,
            options,
        )?)))
    }
}

impl Task {
    /// The one whose image is the result.
    pub fn job(&self) -> &Job {
        match self {
            Self::Build(job) => job,
            Self::Bake(bake) => bake.job(),
        }
    }

    pub fn check(&self, options: &Options) -> Result<()> {
        match self {
            Self::Build(job) => job.check(options),
            Self::Bake(bake) => bake.check(options),
        }
    }

    pub fn run(&self, options: &Options) -> Result<Record> {
        match self {
            Self::Build(job) => job.run(options),
            Self::Bake(bake) => bake.run(options),
        }
    }
}
