//! The workspace's `[scan]`, for one build: its gate and its exceptions.

use super::outcome::{Excuse, Finding, Gate};
use crate::image::record::Record;
use crate::report::{Origin, Problem};
use crate::workspace::Workspace;
use crate::workspace::scan::{ExceptionEntry, ScanEntry};
use crate::workspace::values::{At, glob};
use chrono::NaiveDate;
use globset::GlobMatcher;
use std::cell::Cell;

pub const UNSCANNED_OS: &str = "unscanned-os";
const MAX_DATABASE_AGE_DAYS: u16 = 5;

pub struct Policy<'a> {
    /// The one that wins comes first.
    written: Vec<&'a ScanEntry>,
    /// Those that are for this build.
    exceptions: Vec<Exception<'a>>,
    today: NaiveDate,
}

struct Exception<'a> {
    written: &'a ExceptionEntry,
    origin: Origin,
    id: GlobMatcher,
    package: Option<GlobMatcher>,
    path: Option<GlobMatcher>,
    is_used: Cell<bool>,
}

impl<'a> Policy<'a> {
    pub fn of(workspace: &'a Workspace, build: &Record, today: NaiveDate) -> Result<Self, Problem> {
        let mut exceptions = Vec::new();
        for entry in workspace.entries(|it| &it.scan.exception) {
            let (written, document): (&ExceptionEntry, _) = (entry.item, entry.document);
            if written.reason.trim().is_empty() {
                let problem = Problem::new("an exception needs a reason");
                return Err(problem.at(&document.origin(&written.reason)));
            }
            let compile = |it: &At<String>| {
                glob(it.trim()).map_err(|problem| problem.at(&document.origin(it)))
            };
            let exception = Exception {
                written,
                origin: document.origin(&written.id),
                id: compile(&written.id)?,
                package: written.package.as_ref().map(compile).transpose()?,
                path: written.path.as_ref().map(compile).transpose()?,
                is_used: Cell::new(false),
            };
            if build.image.matches(written.when.as_ref(), &build.builder) {
                exceptions.push(exception);
            }
        }
        let written = workspace.with_defaults().rev().map(|it| &it.manifest.scan);
        Ok(Self {
            written: written.collect(),
            exceptions,
            today,
        })
    }

    /// The command line's `flags` win.
    pub fn gate(&self, flags: Gate) -> Result<Gate, Problem> {
        let fail_on = flags.fail_on.or(self.setting(|it| it.fail_on));
        if fail_on.is_none() && (flags.only_fixed || flags.only_new) {
            let problem =
                Problem::new("`--only-fixed` and `--only-new` narrow what fails, and nothing does");
            return Err(problem.help("add `--fail-on SEVERITY`"));
        }
        let only_fixed = flags.only_fixed || self.setting(|it| it.only_fixed) == Some(true);
        Ok(Gate {
            fail_on,
            only_fixed,
            ..flags
        })
    }

    pub fn max_database_age_days(&self) -> u16 {
        self.setting(|it| it.max_database_age_days)
            .unwrap_or(MAX_DATABASE_AGE_DAYS)
    }

    pub fn go_module(&self, component: &str) -> Option<&'a str> {
        self.setting(|it| it.go_modules.get(component).map(String::as_str))
    }

    pub fn lacks_epochs(&self, os: &str) -> bool {
        let mut listed = self
            .written
            .iter()
            .flat_map(|it| &it.advisories_without_epochs);
        listed.any(|it| it == os)
    }

    fn setting<T>(&self, get: impl Fn(&'a ScanEntry) -> Option<T>) -> Option<T> {
        self.written.iter().copied().find_map(get)
    }

    pub fn excuse(&self, finding: &Finding) -> Option<Excuse> {
        self.longest(|it| {
            let has_package = |glob: &GlobMatcher| {
                glob.is_match(&finding.package) || glob.is_match(&finding.source)
            };
            let has_paths = |glob: &GlobMatcher| {
                !finding.paths.is_empty() && finding.paths.iter().all(|path| glob.is_match(path))
            };
            (finding.aliases.iter().chain([&finding.id])).any(|name| it.id.is_match(name))
                && it.package.as_ref().is_none_or(has_package)
                && it.path.as_ref().is_none_or(has_paths)
        })
    }

    /// No glob grants this.
    pub fn excuse_for_the_os(&self) -> Option<Excuse> {
        self.longest(|it| it.written.id.trim().eq_ignore_ascii_case(UNSCANNED_OS))
    }

    fn longest(&self, applies: impl Fn(&Exception<'_>) -> bool) -> Option<Excuse> {
        let matching = self.exceptions.iter().filter(|it| applies(it));
        let matching = matching.inspect(|it| it.is_used.set(true));
        let written = matching.max_by_key(|it| it.written.expires)?.written;
        Some(Excuse {
            reason: written.reason.trim().to_owned(),
            expires: written.expires,
            expired: written.expires < self.today,
        })
    }

    /// The exceptions that have expired, or that nothing has asked for so far.
    pub fn warnings(&self) -> Vec<Problem> {
        let warning = |it: &Exception<'_>| {
            let (id, expires) = (&*it.written.id, it.written.expires);
            let (fault, help) = match it.is_used.get() {
                false => (
                    "matches nothing in this build".to_owned(),
                    "remove it, or narrow its `when`",
                ),
                true if expires < self.today => (
                    format!("expired on {expires}"),
                    "fix the finding, or set a later `expires`",
                ),
                true => return None,
            };
            Some(
                Problem::new(format!("the exception for `{id}` {fault}"))
                    .at(&it.origin)
                    .help(help),
            )
        };
        self.exceptions.iter().filter_map(warning).collect()
    }
}

impl Gate {
    /// What an expired exception covered is old, and fails all the same.
    pub fn stops(&self, finding: &Finding) -> bool {
        let is_new = finding.new == Some(true) || finding.exception.is_some();
        self.fail_on
            .is_some_and(|lowest| finding.severity >= lowest)
            && (finding.fixed.is_some() || !self.only_fixed)
            && (is_new || !self.only_new)
    }
}
