use super::arguments::{Output, PlanArgs, builder_flag};
use super::like::{self, LikeArgs};
use crate::build::keep::Filling;
use crate::builder::job::Options;
use crate::builder::local::fastest;
use crate::fetch::{Fetcher, Kept};
use crate::host::cancel;
use crate::image::version::ImageVersion;
use crate::plan::components::{self, locked};
use crate::plan::matrix::Matrix;
use crate::plan::{Capabilities, Plan, pins};
use crate::report::progress::Progress;
use crate::report::{self, Problem};
use crate::triage::Signatures;
use crate::workspace::manifest::Family;
use anyhow::Result;
use clap::builder::ArgPredicate;
use indicatif::HumanBytes;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// Download and check the components of targets, or keep all that a build uses in a folder
///
/// Without `--into`, OS packages are left out: a build caches those as its guest asks for them.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  vhd fetch debian-12-gen2 --locked\n  \
                        vhd fetch --like out/debian-12-gen2/202601.05.0 --into kept")]
pub struct Args {
    /// Names, SKUs or globs of Linux targets
    #[arg(required_unless_present = "like")]
    selectors: Vec<String>,

    /// The builder to fetch for; with `--into`, by default the fastest that works here
    #[arg(long, value_parser = builder_flag(), default_value = "qemu")]
    #[arg(default_value_if("into", ArgPredicate::IsPresent, None))]
    builder: Option<&'static Capabilities>,

    /// Build one target on this machine, and keep its records and all its downloads in this new
    /// folder, for `vhd build --like DIR`
    #[arg(long, value_name = "DIR")]
    into: Option<PathBuf>,

    /// Fail if `vhdbuilder/vhd.lock` lacks an entry or is stale
    #[arg(long)]
    locked: bool,

    /// Use no network: only check that the cache has everything
    #[arg(long)]
    offline: bool,

    /// With `--into`, do not check first that each pinned package can be had
    #[arg(long, requires = "into")]
    no_preflight: bool,

    #[command(flatten)]
    like: LikeArgs,

    #[command(flatten)]
    plan: PlanArgs,

    #[command(flatten)]
    output: Output,
}

/// What was fetched for a target, as JSON and as a row.
type Fetched = (Value, Vec<String>);

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    super::with_matrix_of(directory, &args.plan.release, |matrix| {
        let filling = args.into.as_deref().map(Filling::start).transpose()?;
        let mut options = args.like.apply(args.plan.options()?)?;
        options.keep_in = filling.as_ref().map(Filling::folder);
        options.skips_pin_check = args.no_preflight;
        let mut plans = Vec::new();
        for row in matrix.select(&like::selectors(&args.selectors, &options))? {
            if row.target.family == Family::Windows {
                let message = format!("`{}` downloads for itself, on Azure", row.target.name);
                return Err(Problem::new(message).help("select Linux targets").into());
            }
            let plan_for = |builder| Plan::new(matrix, &row.target, builder, &options);
            plans.push(args.builder.map_or_else(|| fastest(plan_for), plan_for)?);
        }
        components::report_warnings(matrix.workspace, &plans)?;
        pins::review(&plans, &options.let_go)?;
        if args.locked {
            locked::require(matrix, &plans)?;
        }
        cancel::watch()?;
        let fetched = match filling.zip(args.into.as_deref()) {
            Some((filling, into)) => vec![keep(args, matrix, plans, filling, into)?],
            None => Result::from_iter(plans.iter().map(|plan| supply(plan, args.offline)))?,
        };
        let (targets, rows): (Vec<_>, Vec<_>) = fetched.into_iter().unzip();
        let table = || report::table(&["TARGET", "DOWNLOADS", "SIZE"], rows);
        args.output.print(&targets, table)
    })
}

fn supply(plan: &Plan, offline: bool) -> Result<Fetched> {
    let name = &plan.target.name;
    let fetcher = Fetcher::new(&plan.network, offline)?;
    let (mut fetched, size) = fetcher.supply(plan, &Progress::new(name))?;
    fetched.retain(|c| c.download().is_some());
    let json = json!({ "target": name, "size": size, "components": fetched });
    Ok((json, row(name, fetched.len(), size)))
}

fn keep(
    args: &Args,
    matrix: &Matrix<'_>,
    plans: Vec<Plan>,
    filling: Filling,
    into: &Path,
) -> Result<Fetched> {
    let Ok([plan]) = <[Plan; 1]>::try_from(plans) else {
        let problem = Problem::new("`--into` keeps what one target uses");
        return Err(problem.help("give each target a folder of its own").into());
    };
    if !plan.builder.has_gateway {
        let problem = Problem::new("a guest on Azure downloads for itself, so nothing can be kept");
        return Err(problem.help("use `--builder qemu` or `nspawn`").into());
    }
    let version = match plan.pins.as_ref().and_then(|pins| pins.earlier.as_ref()) {
        Some(earlier) => ImageVersion::parse(&earlier.record.image_version)?,
        None => ImageVersion::linux(chrono::Utc::now().date_naive(), 0),
    };
    let options = Options {
        root: matrix.workspace.root.clone(),
        out: PathBuf::new(),
        overwrite: false,
        use_layers: false,
        quick: false,
        offline: args.offline,
        locked: args.locked,
        preflight: !args.no_preflight,
        site: Default::default(),
        signatures: Signatures::load(matrix.workspace)?,
        revision: crate::build::revision::read(matrix, std::slice::from_ref(&plan), None, into)?,
    };
    let record = filling.finish(plan, version, options)?;
    like::tell(&record);
    let (count, size) = Kept::open(into)?.measure()?;
    let json = json!({
        "target": record.target,
        "size": size,
        "components": record.components,
        "folder": std::path::absolute(into)?,
    });
    Ok((json, row(&record.target, count, size)))
}

fn row(target: &str, count: usize, size: u64) -> Vec<String> {
    vec![
        target.to_owned(),
        count.to_string(),
        HumanBytes(size).to_string(),
    ]
}
