//! Runs a scanner with a fresh database, and without the user's own settings for it.

mod grype;
mod trivy;

use crate::host;
use crate::host::files::Staging;
use crate::host::process::{self, Program};
use crate::image::sbom::Sbom;
use crate::report::{self, Problem};
use crate::workspace::scan::Severity;
use anyhow::Result;
use chrono::{DateTime, TimeDelta, Utc};
use serde::de::DeserializeOwned;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub const ALL: [&Kind; 2] = [&grype::GRYPE, &trivy::TRIVY];
/// An empty one, in place of the user's.
const CONFIG: &str = "config.yaml";

pub struct Kind {
    pub name: &'static str,
    /// The starts of those of its variables that say where a database is, or how to get one.
    heeded: &'static [&'static str],
    /// What it is always told.
    fixed: &'static [(&'static str, &'static str)],
    database_variable: &'static str,
    /// The variable and the value with which a user forbids downloads.
    offline: (&'static str, bool),
    update: &'static [&'static str],
    built: fn(&Scanner) -> Result<DateTime<Utc>>,
    scan: fn(&Scanner, &Path) -> Result<Answer>,
}

pub struct Choice {
    pub name: Option<String>,
    pub database: Option<PathBuf>,
    pub offline: bool,
}

pub struct Scanner {
    pub kind: &'static Kind,
    database: Option<PathBuf>,
    folder: Staging,
}

#[derive(Default)]
pub struct Answer {
    pub version: String,
    pub matches: Vec<Match>,
    pub os_has_ended: bool,
}

pub struct Match {
    /// The `id` of an entry of the SBOM.
    pub entry: String,
    pub id: String,
    pub aliases: Vec<String>,
    pub severity: Severity,
    pub fixed: Option<String>,
    pub url: Option<String>,
}

impl Scanner {
    /// Of those that are installed, the first that has a database is taken, and else the first.
    /// The time is that of its database.
    pub fn open(choice: &Choice, max_age_days: u16) -> Result<(Self, DateTime<Utc>)> {
        let is_wanted = |it: &&Kind| choice.name.as_ref().is_none_or(|name| name == it.name);
        let wanted = ALL.into_iter().filter(is_wanted);
        let installed = wanted.filter(|it| process::find(it.name).is_some());
        let installed = installed.map(|kind| Self::new(kind, choice));
        let mut installed = installed.collect::<Result<Vec<_>>>()?;
        if installed.is_empty() {
            let message = match &choice.name {
                Some(name) => format!("`{name}` is not installed"),
                None => "neither `grype` nor `trivy` is installed".to_owned(),
            };
            return Err(Problem::new(message)
                .help("`vhd scan` needs a scanner on `PATH`")
                .into());
        }
        let has_choice = installed.len() > 1;
        let ready = (installed.iter()).position(|it| has_choice && it.built().is_ok());
        let scanner = installed.swap_remove(ready.unwrap_or_default());
        if !choice.offline && choice.database.is_none() {
            scanner.update()?;
        }
        let (name, built) = (scanner.kind.name, scanner.built()?);
        if Utc::now() - built > TimeDelta::days(max_age_days.into()) {
            let day = built.date_naive();
            let message = format!(
                "the database of `{name}` is stale: it was built on {day}, over {max_age_days} days ago"
            );
            let help = "update it, or accept an older one with `--max-database-age DAYS`";
            return Err(Problem::new(message).help(help).into());
        }
        Ok((scanner, built))
    }

    fn new(kind: &'static Kind, choice: &Choice) -> Result<Self> {
        let database = choice
            .database
            .as_ref()
            .map(fs_err::canonicalize)
            .transpose();
        let database =
            database.map_err(|error| Problem::new(format!("there is no database: {error}")))?;
        let folder = Staging::inside(&std::env::temp_dir())?;
        fs_err::write(folder.path().join(CONFIG), "")?;
        Ok(Self {
            kind,
            database,
            folder,
        })
    }

    /// A download that fails does no harm while the database at hand is fresh.
    fn update(&self) -> Result<()> {
        let (variable, value) = self.kind.offline;
        if host::variable(variable).is_some_and(|it| is_true(&it) == value) {
            return Ok(());
        }
        report::note(format!("updating the database of `{}`", self.kind.name));
        if let Err(error) = self.program("update its database", self.kind.update).run() {
            host::cancel::check()?;
            report::warning(&Problem::new(format!("{error:#}")).help("`--offline` does not try"));
        }
        Ok(())
    }

    pub fn built(&self) -> Result<DateTime<Utc>> {
        (self.kind.built)(self).map_err(|error| {
            let message = format!(
                "`{}` has no database that it can use: {error:#}",
                self.kind.name
            );
            let help = "let it download one, or name a folder that holds one with `--database`";
            Problem::new(message).help(help).into()
        })
    }

    pub fn scan(&self, sbom: &Sbom) -> Result<Answer> {
        let path = self.folder.path().join("sbom.cdx.json");
        fs_err::write(&path, serde_json::to_vec(sbom)?)?;
        (self.kind.scan)(self, &path)
    }

    /// The user's variables that could hide a finding.
    pub fn ignored_variables(&self) -> Vec<String> {
        let prefix = format!("{}_", self.kind.name.to_uppercase());
        let is_heeded = |name: &str| self.kind.heeded.iter().any(|it| name.starts_with(it));
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        Vec::from_iter(names.filter(|name| name.starts_with(&prefix) && !is_heeded(name)))
    }

    fn config(&self) -> OsString {
        self.folder.path().join(CONFIG).into()
    }

    fn program(&self, purpose: &str, args: &[impl Into<OsString> + Clone]) -> Program {
        let args = args.iter().cloned().map(Into::into);
        let args = args.chain(["--config".into(), self.config()]);
        let mut program = Program::new(purpose, self.kind.name, args);
        // The setting that is made first wins.
        for (name, value) in self.kind.fixed {
            program = program.env(name, value);
        }
        if let Some(folder) = &self.database {
            program = program.env(self.kind.database_variable, folder);
        }
        for name in self.ignored_variables() {
            program = program.with(|it| it.env_remove(name));
        }
        program
    }

    /// A scanner that fails must not look like one that found something.
    fn ask<T: DeserializeOwned>(
        &self,
        purpose: &str,
        args: &[impl Into<OsString> + Clone],
    ) -> Result<T> {
        let said = self.program(purpose, args).read();
        host::cancel::check()?;
        let said = said.map_err(|error| Problem::new(format!("{error:#}")))?;
        let name = self.kind.name;
        let unread =
            |error| Problem::new(format!("the answer of `{name}` is not understood: {error}"));
        Ok(serde_json::from_str(&said).map_err(unread)?)
    }
}

/// As Go reads it.
fn is_true(text: &str) -> bool {
    ["1", "t", "true"].contains(&&*text.to_lowercase())
}

fn severity(text: &str) -> Severity {
    serde_plain::from_str(&text.to_lowercase()).unwrap_or(Severity::Unknown)
}

fn unless_empty(text: String) -> Option<String> {
    Some(text).filter(|it| !it.is_empty())
}
