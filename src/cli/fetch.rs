use super::arguments::{Format, PlanArgs};
use crate::fetch::Fetcher;
use crate::host::cancel;
use crate::plan::components::{self, locked};
use crate::plan::{Builder, Plan};
use crate::report::progress::Progress;
use crate::report::{self, Problem};
use crate::workspace::manifest::Family;
use anyhow::Result;
use indicatif::HumanBytes;
use serde_json::json;
use std::path::Path;

/// Download and check the components of targets, ahead of a local build
///
/// OS packages are not among them: a build caches those as its guest asks for them.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd fetch debian-12-gen2 --locked")]
pub struct Args {
    /// Names, SKUs or globs of Linux targets
    #[arg(required = true)]
    selectors: Vec<String>,

    /// The builder to fetch for
    #[arg(long, value_enum, default_value = "qemu")]
    builder: Builder,

    /// Fail if `vhdbuilder/vhd.lock` lacks an entry or is stale
    #[arg(long)]
    locked: bool,

    /// Use no network: only check that the cache has everything
    #[arg(long)]
    offline: bool,

    #[command(flatten)]
    plan: PlanArgs,

    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    super::with_matrix(directory, |matrix| {
        let options = args.plan.options()?;
        let mut plans = Vec::new();
        for row in matrix.select(&args.selectors)? {
            if row.target.family == Family::Windows {
                let message = format!("`{}` downloads for itself, on Azure", row.target.name);
                return Err(Problem::new(message).help("select Linux targets").into());
            }
            plans.push(Plan::new(matrix, &row.target, args.builder, &options)?);
        }
        components::report_warnings(matrix.workspace, &plans)?;
        if args.locked {
            locked::require(matrix, &plans)?;
        }
        cancel::watch()?;
        let (mut rows, mut targets) = (Vec::new(), Vec::new());
        for mut plan in plans {
            let name = plan.target.name.clone();
            let fetcher = Fetcher::new(&plan.network, args.offline)?;
            let size = fetcher.supply(&mut plan, &Progress::new(&name))?;
            plan.components.retain(|c| c.download().is_some());
            targets.push(json!({ "target": name, "size": size, "components": plan.components }));
            rows.push(vec![
                name,
                plan.components.len().to_string(),
                HumanBytes(size).to_string(),
            ]);
        }
        match args.format {
            Format::Json => report::json(&targets),
            Format::Text => report::data(report::table(&["TARGET", "DOWNLOADS", "SIZE"], rows)),
        }
    })
}
