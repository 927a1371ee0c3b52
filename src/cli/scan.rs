use crate::host::{cancel, files};
use crate::image::artifact::Artifact;
use crate::report::{self, Problem, pipeline};
use crate::scan::outcome::{Gate, JSON_NAME, Outcome, SARIF_NAME};
use crate::scan::scanner::{self, Choice};
use crate::scan::{self, Options, sarif};
use crate::workspace::scan::Severity;
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

/// Look for known vulnerabilities in a build's SBOM, with grype or trivy
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd scan out/debian-12-gen2 --fail-on high --only-fixed")]
pub struct Args {
    /// A build's folder or a file in it, or a folder that holds just one build; it needs no disk
    #[arg(value_name = "BUILD")]
    build: PathBuf,

    /// Fail on a finding of this severity or above [default: the workspace's `scan.fail_on`]
    #[arg(long, value_name = "SEVERITY", value_enum, ignore_case = true)]
    fail_on: Option<Severity>,

    /// Fail only on findings that have a fix
    #[arg(long)]
    only_fixed: bool,

    /// Also scan this earlier build, and say what is new and what is fixed
    #[arg(long, value_name = "BUILD")]
    since: Option<PathBuf>,

    /// Fail only on findings that the earlier build does not have
    #[arg(long, requires = "since")]
    only_new: bool,

    /// The scanner [default: one that is installed]
    #[arg(long, value_name = "NAME", value_parser = scanner::ALL.map(|it| it.name))]
    scanner: Option<String>,

    /// Use the scanner's database as it is, and download nothing
    #[arg(long)]
    offline: bool,

    /// Use the database in this cache folder of the scanner, and download nothing
    #[arg(long, value_name = "DIR")]
    database: Option<PathBuf>,

    /// Refuse an older database [default: the workspace's `scan.max_database_age_days`, or 5]
    #[arg(long, value_name = "DAYS")]
    max_database_age: Option<u16>,

    /// Also write `scan.json` and `scan.sarif` in the build's folder, for its release notes
    #[arg(long)]
    save: bool,

    /// How to print the result; in a pipeline it also goes to the run's summary
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
    Sarif,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    let build = Artifact::find(&args.build)?;
    let options = Options {
        choice: Choice {
            name: args.scanner.clone(),
            database: args.database.clone(),
            offline: args.offline,
        },
        max_database_age_days: args.max_database_age,
        gate: Gate {
            fail_on: args.fail_on,
            only_fixed: args.only_fixed,
            only_new: args.only_new,
        },
        since: args.since.as_deref().map(Artifact::find).transpose()?,
    };
    cancel::watch()?;
    let outcome = super::with_matrix(directory, |matrix| {
        scan::scan(&build, matrix.workspace, &options)
    })?;
    match args.format {
        Format::Text => report::data(outcome.to_text())?,
        Format::Json => report::json(&outcome)?,
        Format::Sarif => report::json(&sarif::of(&outcome))?,
    }
    if args.save {
        save(&outcome, &build)?;
    }
    pipeline::summary("Known vulnerabilities", &outcome.to_markdown())?;
    ensure!(outcome.passed, outcome.failures.join("\n"));
    Ok(())
}

fn save(outcome: &Outcome, build: &Artifact) -> Result<()> {
    let texts = [
        (
            SARIF_NAME,
            serde_json::to_string_pretty(&sarif::of(outcome))?,
        ),
        (JSON_NAME, serde_json::to_string_pretty(outcome)?),
    ];
    if let Some((name, _)) = texts
        .iter()
        .find(|(name, _)| build.record.outputs.contains_key(*name))
    {
        let problem = Problem::new(format!("the build has a `{name}` of its own"));
        return Err(problem
            .help("leave `--save` out, or rename that download")
            .into());
    }
    for (name, text) in texts {
        files::write_atomically(&build.folder.join(name), text + "\n")?;
    }
    Ok(())
}
