use super::arguments::Output;
use super::release_upkeep::Chosen;
use crate::azure::site::SiteArgs;
use crate::host;
use crate::image::artifact::Artifact;
use crate::release::history::{self, History, Listed, Source};
use crate::release::notes::Notes;
use crate::release::publish_regions::Regions;
use crate::release::sig_version;
use crate::release::upkeep::Change;
use crate::release::versions::{self, linux_version};
use crate::report::{self, Problem, pipeline};
use crate::workspace::manifest::Family;
use anyhow::Result;
use chrono::NaiveDate;
use std::path::{Path, PathBuf};

/// Choose, convert, list, withdraw and widen release versions, and print release notes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd release next release --family linux")]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the next version that is free for all the targets
    #[command(after_help = "Example:\n  vhd release next 'ubuntu-*' --hotfix 202601.05.0")]
    Next {
        /// The next patch of this released version, or of this tag
        #[arg(long, value_name = "VERSION")]
        hotfix: Option<String>,
        #[command(flatten)]
        scope: Scope,
    },
    /// List the latest image of each target that is not withdrawn
    #[command(after_help = "Example:\n  vhd release latest release")]
    Latest(Scope),
    /// List the versions that are within their six months of support
    #[command(after_help = "Example:\n  vhd release supported ubuntu-24.04-gen2 --from tags")]
    Supported(Scope),
    /// Take a version out of `latest`; whatever names it can still use it
    #[command(after_help = "Example:\n  vhd release withdraw 202601.05.0 'ubuntu-*'")]
    Withdraw(Chosen),
    /// Let a withdrawn version be `latest` again
    #[command(after_help = "Example:\n  vhd release restore 202601.05.0 'ubuntu-*'")]
    Restore(Chosen),
    /// Replicate a version to more regions; none is ever taken away
    #[command(
        after_help = "Example:\n  vhd release widen 202601.05.0 release --replicate westeurope=3"
    )]
    Widen {
        /// The regions to add, or to give another count, as `REGION[=COUNT],...`
        #[arg(long, value_name = "REGIONS")]
        replicate: String,
        #[command(flatten)]
        chosen: Chosen,
    },
    /// Print a build's release notes, with the result of `vhd scan --save`
    #[command(after_help = "Example:\n  vhd release notes out/ubuntu-24.04-gen2")]
    Notes {
        /// A build's folder or a file in it, or a folder that holds just one build
        build: PathBuf,
    },
    /// Print the tag `v0.YYYYMMDD.PATCH` of a version
    #[command(after_help = "Example:\n  vhd release tag 202601.05.0")]
    Tag {
        /// `YYYYMM.DD.PATCH`
        version: String,
    },
    /// Print the version of a tag
    #[command(after_help = "Example:\n  vhd release version v0.20260105.0")]
    Version {
        /// `v0.YYYYMMDD.PATCH`
        tag: String,
    },
    /// Read or update a `linux_sig_version.json`
    #[command(
        after_help = "Example:\n  vhd release sig-version linux_sig_version.json --set 202601.05.0"
    )]
    SigVersion {
        /// In AgentBaker, `pkg/agent/datamodel/linux_sig_version.json`
        file: PathBuf,
        /// Write this version, or that of this tag
        #[arg(long, value_name = "VERSION")]
        set: Option<String>,
        /// Accept a version that is older than the file's
        #[arg(long, requires = "set")]
        roll_back: bool,
    },
}

#[derive(clap::Args)]
struct Scope {
    /// Names, SKUs, groups or globs; all targets if none is given
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<String>,

    /// Only the targets of this family
    #[arg(long, value_enum)]
    family: Option<Family>,

    /// Where to look for the versions that exist
    #[arg(long, value_enum, default_value = "gallery")]
    from: Source,

    /// The day to take for today [default: today in UTC]
    #[arg(long, value_name = "YYYY-MM-DD")]
    date: Option<NaiveDate>,

    #[command(flatten)]
    site: SiteArgs,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    let version = match &args.command {
        Command::Latest(scope) => return scope.list(directory, &args.output, true),
        Command::Supported(scope) => return scope.list(directory, &args.output, false),
        Command::Withdraw(chosen) => return chosen.run(&Change::Withdraw, directory, &args.output),
        Command::Restore(chosen) => return chosen.run(&Change::Restore, directory, &args.output),
        Command::Widen { replicate, chosen } => {
            if !replicate.contains(char::is_alphabetic) {
                return Err(Problem::new("`--replicate` names no region").into());
            }
            let widen = Change::Widen(Regions::parse(replicate)?);
            return chosen.run(&widen, directory, &args.output);
        }
        Command::Notes { build } => {
            let build = Artifact::find(build)?;
            build.refuse_quick("released")?;
            let notes = Notes::of(&build)?;
            return args.output.print(&notes, || notes.to_text());
        }
        Command::Next { hotfix, scope } => {
            let hotfix = hotfix.as_deref().filter(|given| host::is_set(given));
            let hotfix = hotfix.map(linux_version).transpose()?;
            history::next(&scope.histories(directory)?, scope.today(), hotfix)?
        }
        Command::Tag { version: given } | Command::Version { tag: given } => linux_version(given)?,
        Command::SigVersion {
            file,
            set,
            roll_back,
        } => {
            if let Some(given) = set {
                sig_version::write(file, &linux_version(given)?, *roll_back)?;
            }
            sig_version::read(file)?
        }
    };
    let tag = versions::to_tag(&version).unwrap_or_default();
    pipeline::set_output("VHD_VERSION", version.as_str());
    pipeline::set_output("VHD_TAG", &tag);
    let json = serde_json::json!({"version": version.as_str(), "tag": tag});
    args.output.print(&json, || match args.command {
        Command::Tag { .. } => &tag,
        _ => version.as_str(),
    })
}

impl Scope {
    fn today(&self) -> NaiveDate {
        self.date.unwrap_or_else(|| chrono::Utc::now().date_naive())
    }

    fn histories(&self, directory: &Path) -> Result<Vec<History>> {
        super::with_matrix(directory, |matrix| {
            let mut rows = matrix.select(&self.selectors)?;
            rows.retain(|row| self.family.is_none_or(|family| row.target.family == family));
            history::read(self.from, matrix, &rows, &self.site)
        })
    }

    fn list(&self, directory: &Path, output: &Output, only_latest: bool) -> Result<()> {
        let histories = self.histories(directory)?;
        let listed = history::list(&histories, self.today(), only_latest);
        let table = || report::table(&["TARGET", "VERSION", "SUPPORT"], listed.iter().map(cells));
        output.print(&listed, table)
    }
}

fn cells(listed: &Listed<'_>) -> Vec<String> {
    let verb = if listed.supported { "ends" } else { "ended" };
    let support = listed.end_of_life.map(|day| format!("{verb} {day}"));
    let note = if listed.withdrawn { " (withdrawn)" } else { "" };
    let version = format!("{}{note}", listed.version.unwrap_or("none"));
    vec![
        listed.target.to_owned(),
        version,
        support.unwrap_or_default(),
    ]
}
