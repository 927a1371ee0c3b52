use super::arguments::{Output, PlanArgs, VersionArgs, builder_flag};
use super::like::{self, LikeArgs};
use crate::azure::site::SiteArgs;
use crate::build::pis::{Bake, Parent};
use crate::build::{self, Task};
use crate::builder::job::Options;
use crate::builder::local::fastest;
use crate::host::cancel;
use crate::host::parallel::side_by_side;
use crate::image::artifact::Artifact;
use crate::node::config::NodeConfig;
use crate::plan::{Capabilities, Plan, components, pins};
use crate::report;
use crate::triage::Signatures;
use crate::workspace::Workspace;
use anyhow::{Context, Result, bail};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

/// Build images
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd build debian-12-gen2 --image-version today")]
pub struct Args {
    /// Names, SKUs, groups or globs
    #[arg(value_name = "SELECTOR", required_unless_present = "like")]
    selectors: Vec<String>,

    #[command(flatten)]
    versions: VersionArgs,

    /// By default the fastest that works on this machine; never `azure` unasked
    #[arg(long, value_parser = builder_flag())]
    builder: Option<&'static Capabilities>,

    /// Each image goes to `DIR/<target>/<version>/` [default: `out` in the workspace]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// How many targets to build at once
    #[arg(long, value_name = "N", default_value = "4")]
    jobs: NonZeroUsize,

    /// Replace a different image of the same version
    #[arg(long)]
    overwrite: bool,

    /// Leave out the disk's digest, its size and the provenance; the image can be tested and replaced, but not published
    #[arg(long, conflicts_with = "from")]
    quick: bool,

    /// Build with `--quick`, and again whenever a file of the workspace changes, until Ctrl-C
    #[arg(long, conflicts_with = "from")]
    watch: bool,

    /// Neither use nor keep layers; with `--overwrite`, rebuild even an image that is up to date
    #[arg(long)]
    no_cache: bool,

    /// Use only what is cached, OS packages included
    #[arg(long)]
    offline: bool,

    /// Start without the checks of `vhd doctor --builder` and of pinned packages, if one of them is wrong
    #[arg(long)]
    no_preflight: bool,

    /// Also pre-provision each image with this node config, into `pis/<name>/` below it
    #[arg(long, value_name = "NODE_CONFIG")]
    pis: Option<PathBuf>,

    /// Pre-provision this image instead of building one: its output folder or VHD
    #[arg(long, value_name = "IMAGE", requires = "pis", conflicts_with = "like")]
    from: Option<PathBuf>,

    /// Fail if `vhdbuilder/vhd.lock` lacks a download or is stale, and say what it leaves open
    #[arg(long)]
    locked: bool,

    #[command(flatten)]
    like: LikeArgs,

    #[command(flatten)]
    plan: PlanArgs,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    site: SiteArgs,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    if args.watch && !super::watch::is_round() {
        let root = Workspace::find(directory)?.root;
        let out = std::path::absolute(args.out.clone().unwrap_or_else(|| root.join("out")))?;
        let locals = args
            .plan
            .options()?
            .local
            .into_iter()
            .map(|it| it.path.into());
        let others = Vec::from_iter(locals.chain(args.pis.clone()));
        return super::watch::run(&root, &out, &others);
    }
    super::with_matrix_of(directory, &args.plan.release, |matrix| {
        let root = matrix.workspace.root.clone();
        let mut options = Options {
            out: std::path::absolute(args.out.clone().unwrap_or_else(|| root.join("out")))?,
            overwrite: args.overwrite,
            use_layers: !args.no_cache,
            offline: args.offline,
            quick: args.quick || args.watch,
            locked: args.locked,
            preflight: !args.no_preflight,
            site: args.site.clone(),
            signatures: Signatures::load(matrix.workspace)?,
            revision: Default::default(),
            root,
        };
        let versions = args.versions.read(matrix)?;
        let mut plan_options = args.like.apply(args.plan.options()?)?;
        plan_options.skips_pin_check = args.no_preflight;
        let config = args.pis.as_deref().map(NodeConfig::read).transpose()?;
        let from = args.from.as_deref().map(Artifact::find).transpose()?;
        let (mut plans, mut tasks) = (Vec::new(), Vec::<Box<dyn Task>>::new());
        for row in matrix.select(&like::selectors(&args.selectors, &plan_options))? {
            let plan_for = |builder| Plan::new(matrix, &row.target, builder, &plan_options);
            let plan = args.builder.map_or_else(|| fastest(plan_for), plan_for)?;
            let job = || build::job(plan.clone(), versions.require(&plan)?, &options).map(Box::new);
            if let Some(config) = &config {
                let parent = match from.clone() {
                    Some(image) => Parent::built(matrix, image, &plan, versions.find(&plan)?)?,
                    None => Parent::Job(job()?),
                };
                let bake = Bake::new(matrix, &plan, &plan_options, config, parent, &options)?;
                tasks.push(Box::new(bake));
            } else {
                tasks.push(job()?);
            }
            plans.push(plan);
        }
        let config = args.pis.as_deref();
        options.revision = build::revision::read(matrix, &plans, config, &options.out)?;
        components::report_warnings(matrix.workspace, &plans)?;
        pins::review(&plans, &plan_options.let_go)?;
        if args.locked {
            components::locked::require(matrix, &plans)?;
        }
        let mut intents = Vec::new();
        for task in &tasks {
            intents.extend(task.check(&options)?);
        }
        build::preflight(&intents, args.jobs.get(), &options)?;
        build::sweep(&options)?;
        cancel::watch()?;
        let results = side_by_side(&tasks, args.jobs.get(), |task| {
            task.run(&options)
                .with_context(|| task.job().plan.target.name.clone())
        });
        results
            .iter()
            .flatten()
            .for_each(|image| like::tell(&image.record));
        super::build_summary::tell_pipeline(&results)?;
        print(results, &args.output)
    })
}

fn print(results: Vec<Result<Artifact>>, output: &Output) -> Result<()> {
    let (built, count) = (results.iter().flatten(), results.len());
    match output.is_json() {
        true => report::json(&Vec::from_iter(built.map(|image| &image.record)))?,
        false => built
            .into_iter()
            .try_for_each(|image| report::data(image.folder.display()))?,
    }
    let mut errors: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    if count > 1 && !errors.is_empty() {
        errors.iter().for_each(report::error);
        bail!("{} of {count} targets failed", errors.len());
    }
    errors.pop().map_or(Ok(()), Err)
}
