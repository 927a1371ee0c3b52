use super::arguments::Format;
use crate::azure::site::SiteArgs;
use crate::host;
use crate::image::version::ImageVersion;
use crate::release::history::{self, History, Source};
use crate::release::{sig_version, versions};
use crate::report::{self, Problem, pipeline};
use crate::workspace::manifest::Family;
use anyhow::Result;
use chrono::NaiveDate;
use serde::Serialize;
use std::path::{Path, PathBuf};

/// Choose, convert and list release versions
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd release next release --family linux")]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    /// How to print the result
    #[arg(long, value_enum, default_value = "text", global = true)]
    format: Format,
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
    /// List the latest image of each target
    #[command(after_help = "Example:\n  vhd release latest release")]
    Latest(Scope),
    /// List the versions that are within their six months of support
    #[command(after_help = "Example:\n  vhd release supported ubuntu-24.04-gen2 --from tags")]
    Supported(Scope),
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

#[derive(Serialize)]
struct Listed<'a> {
    target: &'a str,
    /// This and `end_of_life` are null for a target that has no image.
    version: Option<&'a str>,
    end_of_life: Option<NaiveDate>,
    supported: bool,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    let version = match &args.command {
        Command::Latest(scope) => return list(scope, directory, args.format, true),
        Command::Supported(scope) => return list(scope, directory, args.format, false),
        Command::Next { hotfix, scope } => {
            let hotfix = hotfix.as_deref().filter(|given| host::is_set(given));
            next(hotfix.map(linux_version).transpose()?, scope, directory)?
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
    match (args.format, &args.command) {
        (Format::Json, _) => {
            report::json(&serde_json::json!({"version": version.as_str(), "tag": tag}))
        }
        (Format::Text, Command::Tag { .. }) => report::data(tag),
        (Format::Text, _) => report::data(version),
    }
}

fn linux_version(given: &str) -> Result<ImageVersion, Problem> {
    let given = given.trim();
    let version = match versions::from_tag(given) {
        Some(version) => version,
        None => ImageVersion::parse(given)
            .map_err(|problem| problem.help("a tag is `v0.YYYYMMDD.PATCH`"))?,
    };
    if versions::to_tag(&version).is_none() {
        let problem = Problem::new(format!(
            "`{version}` is a Windows version, with no patch or tag"
        ));
        return Err(problem.help("a Windows hotfix is a release of a later day"));
    }
    Ok(version)
}

fn next(hotfix: Option<ImageVersion>, scope: &Scope, directory: &Path) -> Result<ImageVersion> {
    let histories = scope.histories(directory)?;
    let taken: Vec<ImageVersion> = histories
        .into_iter()
        .flat_map(|(_, history)| history.taken)
        .collect();
    let Some(released) = hotfix else {
        return Ok(versions::next_release(scope.today(), &taken)?);
    };
    if taken
        .iter()
        .all(|other| versions::rank(other) != versions::rank(&released))
    {
        let problem = Problem::new(format!(
            "none of these targets has version `{released}` to fix"
        ));
        return Err(problem
            .help("`vhd release supported` lists those that they have")
            .into());
    }
    Ok(versions::next_free(&released, &taken)?)
}

fn list(scope: &Scope, directory: &Path, format: Format, only_latest: bool) -> Result<()> {
    let (histories, today) = (scope.histories(directory)?, scope.today());
    let mut listed = Vec::new();
    for (target, History { usable, .. }) in &histories {
        if only_latest {
            listed.push(Listed::new(target, usable.first(), today));
        } else {
            let all = usable
                .iter()
                .map(|version| Listed::new(target, Some(version), today));
            listed.extend(all.filter(|entry| entry.supported));
        }
    }
    match format {
        Format::Json => report::json(&listed),
        Format::Text => report::data(report::table(
            &["TARGET", "VERSION", "SUPPORT"],
            listed.iter().map(Listed::cells),
        )),
    }
}

impl Scope {
    fn today(&self) -> NaiveDate {
        self.date.unwrap_or_else(|| chrono::Utc::now().date_naive())
    }

    /// By the target's name.
    fn histories(&self, directory: &Path) -> Result<Vec<(String, History)>> {
        let mut found = Vec::new();
        super::with_matrix(directory, |matrix| {
            let mut rows = matrix.select(&self.selectors)?;
            rows.retain(|row| self.family.is_none_or(|family| row.target.family == family));
            let histories = history::read(self.from, matrix.workspace, &rows, &self.site)?;
            found.extend(
                rows.iter()
                    .map(|row| row.target.name.clone())
                    .zip(histories),
            );
            Ok(())
        })?;
        Ok(found)
    }
}

impl<'a> Listed<'a> {
    fn new(target: &'a str, version: Option<&'a ImageVersion>, today: NaiveDate) -> Self {
        let end_of_life = version.map(|version| versions::end_of_life(version.date));
        Self {
            target,
            version: version.map(ImageVersion::as_str),
            end_of_life,
            supported: end_of_life.is_some_and(|end| today < end),
        }
    }

    fn cells(&self) -> Vec<String> {
        let verb = if self.supported { "ends" } else { "ended" };
        let support = self.end_of_life.map(|day| format!("{verb} {day}"));
        let version = self.version.unwrap_or("none");
        vec![
            self.target.to_owned(),
            version.to_owned(),
            support.unwrap_or_default(),
        ]
    }
}
