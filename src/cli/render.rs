use super::arguments::{Output, PlanArgs, VersionArgs, builder_flag};
use super::like::LikeArgs;
use crate::build::rendering;
use crate::builder;
use crate::plan::pins;
use crate::plan::{Capabilities, Plan};
use crate::report;
use anyhow::Result;
use serde_json::json;
use std::path::{Path, PathBuf};

/// Write the Packer templates and archives of targets, without building
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  vhd render debian-12-gen2 --image-version today --builder azure --out rendered"
)]
pub struct Args {
    /// Names, SKUs, groups or globs; every target that the builder suits if none is given
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<String>,

    #[command(flatten)]
    versions: VersionArgs,

    /// Where the build would run
    #[arg(long, value_parser = builder_flag())]
    builder: &'static Capabilities,

    /// Each target goes to `DIR/<target>/`
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    #[command(flatten)]
    like: LikeArgs,

    #[command(flatten)]
    plan: PlanArgs,

    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    super::with_matrix_of(directory, &args.plan.release, |matrix| {
        let versions = args.versions.read(matrix)?;
        let options = args.like.apply(args.plan.options()?)?;
        let mut jobs = Vec::new();
        for row in matrix.select(&args.selectors)? {
            let plan = Plan::new(matrix, &row.target, args.builder, &options)?;
            match plan
                .require_supported()
                .and_then(|()| builder::require_suitable(&plan))
            {
                Err(problem) if args.selectors.is_empty() => {
                    report::note(format!("skipped: {problem}"))
                }
                Err(problem) => return Err(problem.into()),
                Ok(()) => {
                    let folder = args.out.join(&row.target.name);
                    rendering::require_replaceable(&folder)?;
                    jobs.push((versions.require(&plan)?, plan, folder));
                }
            }
        }
        pins::review(jobs.iter().map(|(_, plan, _)| plan), &options.let_go)?;
        let mut rendered = Vec::new();
        for (version, plan, folder) in &jobs {
            rendering::write(plan, version, &matrix.workspace.root, folder)?;
            rendered.push(json!({ "target": plan.target.name, "path": folder.to_string_lossy() }));
            if !args.output.is_json() {
                report::data(folder.display())?;
            }
        }
        match args.output.is_json() {
            true => report::json(&rendered),
            false => Ok(()),
        }
    })
}
