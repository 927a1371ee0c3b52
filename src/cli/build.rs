use super::arguments::{Format, PlanArgs, VersionArgs};
use super::pis::{PisArgs, Task};
use crate::azure::site::SiteArgs;
use crate::build::Options;
use crate::builder::requirements;
use crate::host::cancel;
use crate::host::parallel::side_by_side;
use crate::image::record::Record;
use crate::plan::{Builder, Plan, components};
use crate::report;
use crate::triage::Signatures;
use anyhow::{Context, Result, bail};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// Build images
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd build debian-12-gen2 --image-version today")]
pub struct Args {
    /// Names, SKUs, groups or globs
    #[arg(value_name = "SELECTOR", required = true)]
    selectors: Vec<String>,

    #[command(flatten)]
    versions: VersionArgs,

    /// By default the fastest that works on this machine; never `azure` unasked
    #[arg(long, value_enum)]
    builder: Option<Builder>,

    /// Each image goes to `DIR/<target>/<version>/` [default: `out` in the workspace]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// How many targets to build at once
    #[arg(long, value_name = "N", default_value = "4")]
    jobs: NonZeroUsize,

    /// Replace a different image of the same version
    #[arg(long)]
    overwrite: bool,

    /// Neither use nor keep layers; with `--overwrite`, rebuild even an image that is up to date
    #[arg(long)]
    no_cache: bool,

    /// Use only what is cached, OS packages included
    #[arg(long)]
    offline: bool,

    #[command(flatten)]
    pis: PisArgs,

    /// Fail if `vhdbuilder/vhd.lock` lacks a download or is stale
    #[arg(long)]
    locked: bool,

    #[command(flatten)]
    plan: PlanArgs,

    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,

    #[command(flatten)]
    site: SiteArgs,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    super::with_matrix(directory, |matrix| {
        let root = matrix.workspace.root.clone();
        let options = Options {
            out: std::path::absolute(args.out.clone().unwrap_or_else(|| root.join("out")))?,
            overwrite: args.overwrite,
            use_layers: !args.no_cache,
            offline: args.offline,
            site: args.site.clone(),
            signatures: Signatures::load(matrix.workspace)?,
            root,
        };
        let (versions, plan_options) = (args.versions.read(matrix)?, args.plan.options()?);
        let (mut plans, mut tasks) = (Vec::new(), Vec::new());
        for row in matrix.select(&args.selectors)? {
            let plan_for = |builder| Plan::new(matrix, &row.target, builder, &plan_options);
            let plan = args
                .builder
                .map_or_else(|| requirements::fastest(plan_for), plan_for)?;
            plans.push(plan.clone());
            tasks.push(
                args.pis
                    .task(matrix, plan, &plan_options, &versions, &options)?,
            );
        }
        components::report_warnings(matrix.workspace, &plans)?;
        if args.locked {
            components::locked::require(matrix, &plans)?;
        }
        tasks.iter().try_for_each(|task| task.check(&options))?;
        cancel::watch()?;
        let results = side_by_side(&tasks, args.jobs.get(), |task| {
            task.run(&options)
                .with_context(|| task.job().plan.target.name.clone())
        });
        super::build_summary::tell_pipeline(&tasks, &results)?;
        print(&tasks, results, args.format)
    })
}

fn print(tasks: &[Task], results: Vec<Result<Record>>, format: Format) -> Result<()> {
    let (mut records, mut errors) = (Vec::new(), Vec::new());
    for (task, result) in tasks.iter().zip(results) {
        match result {
            Ok(_) if format == Format::Text => report::data(task.job().folder.display())?,
            Ok(record) => records.push(record),
            Err(error) => errors.push(error),
        }
    }
    if format == Format::Json {
        report::json(&records)?;
    }
    if tasks.len() > 1 && !errors.is_empty() {
        errors.iter().for_each(report::error);
        bail!("{} of {} targets failed", errors.len(), tasks.len());
    }
    errors.pop().map_or(Ok(()), Err)
}
