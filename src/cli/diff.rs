use super::arguments::ReviewFormat;
use crate::report::{self, pipeline};
use crate::review::diff::measures::Limits;
use crate::review::diff::{self, side::Side};
use anyhow::{Result, ensure};
use std::path::Path;

/// Say what changed between two revisions, component lists, builds or tests, and how risky it is
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  vhd diff origin/main . --format markdown\n  \
    vhd diff old/image-bom.json new/image-bom.json\n  \
    vhd diff out/debian-12-gen2/202601.05.0 out/debian-12-gen2/202601.12.0 --max-slowdown 25"
)]
pub struct Args {
    /// A git revision or a workspace's folder; a `components.json`; a build's folder, `build.json`
    /// or BOM; or the JSON of `vhd test`
    old: String,

    /// One of the same kind; `.` is this workspace as it is on disk
    #[arg(default_value = ".")]
    new: String,

    #[command(flatten)]
    limits: Limits,

    /// How to print the result; in a pipeline it also goes to the run's summary
    #[arg(long, value_enum, default_value = "text")]
    format: ReviewFormat,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    super::with_matrix(directory, |matrix| {
        let open = |argument| Side::open(argument, directory, matrix.workspace);
        let found = diff::compare(&open(&args.old)?, &open(&args.new)?, matrix, &args.limits)?;
        match args.format {
            ReviewFormat::Text => report::data(found.to_text())?,
            ReviewFormat::Json => report::json(&found)?,
            ReviewFormat::Markdown => report::data(found.to_markdown())?,
        }
        pipeline::summary("What this change does", &found.to_markdown())?;
        for warning in found.warnings() {
            pipeline::annotate(pipeline::Severity::Warning, &warning, None, None);
        }
        ensure!(found.errors.is_empty(), found.errors.join("\n"));
        Ok(())
    })
}
