use super::arguments::{Format, PlanArgs, VersionArgs};
use crate::build::generate;
use crate::host::files::{self, Staging};
use crate::packer::recipe::Recipe;
use crate::packer::render::{PLUGINS_FILE, render};
use crate::plan::{Builder, Plan};
use crate::report::{self, Problem};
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
    #[arg(long, value_enum)]
    builder: Builder,

    /// Each target goes to `DIR/<target>/`
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    #[command(flatten)]
    plan: PlanArgs,

    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    super::with_matrix(directory, |matrix| {
        let (versions, options) = (args.versions.read(matrix)?, args.plan.options()?);
        let mut jobs = Vec::new();
        for row in matrix.select(&args.selectors)? {
            let plan = Plan::new(matrix, &row.target, args.builder, &options)?;
            match plan
                .require_supported()
                .and_then(|()| plan.require_suitable_builder())
            {
                Err(problem) if args.selectors.is_empty() => {
                    report::note(format!("skipped: {problem}"))
                }
                Err(problem) => return Err(problem.into()),
                Ok(()) => {
                    let folder = args.out.join(&row.target.name);
                    require_replaceable(&folder)?;
                    jobs.push((versions.require(&plan)?, plan, folder));
                }
            }
        }
        let mut rendered = Vec::new();
        for (version, plan, folder) in &jobs {
            let staging = Staging::beside(folder)?;
            let staged = staging.folder("render")?;
            let scratch = staging.folder("generated")?;
            let plan = generate::make_files(plan, version, &matrix.workspace.root, &scratch)?;
            render(&Recipe::whole(&plan, version), &staged)?;
            files::replace_folder(&staged, folder)?;
            match args.format {
                Format::Text => report::data(folder.display())?,
                Format::Json => rendered
                    .push(json!({ "target": plan.target.name, "path": folder.to_string_lossy() })),
            }
        }
        match args.format {
            Format::Text => Ok(()),
            Format::Json => report::json(&rendered),
        }
    })
}

/// An earlier rendering is replaced. Anything else, such as a built image, is not.
fn require_replaceable(folder: &Path) -> Result<(), Problem> {
    let is_empty = folder
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_none());
    let holds_folders = folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| entry.path().is_dir());
    if !folder.exists() || is_empty || (folder.join(PLUGINS_FILE).is_file() && !holds_folders) {
        return Ok(());
    }
    Err(Problem::new(format!(
        "`{}` holds something other than a rendering",
        folder.display()
    ))
    .help("choose another `--out`"))
}
