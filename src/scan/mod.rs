//! `vhd scan`. A scanner does the matching; this decides what it is asked and what its answer means.

pub mod outcome;
mod policy;
pub mod sarif;
pub mod scanner;
mod search;
mod subject;
mod text;

use crate::image::artifact::Artifact;
use crate::report::{self, Problem};
use crate::workspace::Workspace;
use crate::workspace::scan::Severity;
use anyhow::Result;
use chrono::Utc;
use outcome::{Caveat, Comparison, Finding, Gate, Outcome};
use policy::{Policy, UNSCANNED_OS};
use scanner::{Choice, Scanner};
use search::{GO, Unknown};
use std::collections::BTreeSet;
use subject::Subject;

pub struct Options {
    pub choice: Choice,
    pub max_database_age_days: Option<u16>,
    pub gate: Gate,
    pub since: Option<Artifact>,
}

pub fn scan(build: &Artifact, workspace: &Workspace, options: &Options) -> Result<Outcome> {
    let scanned_at = Utc::now();
    let policy = Policy::of(workspace, &build.record, scanned_at.date_naive())?;
    let gate = policy.gate(options.gate)?;
    let subject = Subject::of(build, &policy)?;
    let earlier = options
        .since
        .as_ref()
        .map(|it| Subject::of(it, &policy))
        .transpose()?;
    let max_age = options
        .max_database_age_days
        .unwrap_or(policy.max_database_age_days());
    let (scanner, database_built_at) = Scanner::open(&options.choice, max_age)?;
    let found = search::find(&subject, &scanner, &policy)?;
    let unknown = search::unknown(&subject, &scanner, &found.findings)?;
    let mut outcome = Outcome {
        target: build.record.target.clone(),
        image_version: build.record.image_version.clone(),
        sbom_sha256: subject.sha256.clone(),
        scanned_at,
        scanner: scanner.kind.name.to_owned(),
        scanner_version: found.scanner_version,
        database_built_at,
        os_packages_scanned: if unknown.os {
            0
        } else {
            subject.packages.len()
        },
        go_modules_scanned: subject.modules.len(),
        gate,
        passed: false,
        failures: Vec::new(),
        findings: found.findings,
        excepted: Vec::new(),
        since: None,
        not_scanned: subject.not_scanned.clone(),
        uncertain: subject.uncertain.clone(),
        warnings: Vec::new(),
    };
    if found.os_has_ended {
        let message =
            "This release of the OS is past its end of life, so new flaws may get no advisory";
        outcome.uncertain.push(Caveat::new("end-of-life", message));
    }
    outcome.note_unknown(&unknown, &subject, &policy);
    if let (Some(build), Some(earlier)) = (&options.since, &earlier) {
        let mut before = search::find(earlier, &scanner, &policy)?.findings;
        if scanner.built()? != database_built_at {
            let problem = Problem::new("the database changed between the two scans");
            return Err(problem.help("run this again").into());
        }
        // What was not looked for is not known to be fixed.
        before.retain(|it| it.ecosystem == GO || !unknown.os);
        outcome.compare(build, before);
        if earlier.is_early
            || subject.is_early
            || earlier.packages.is_empty() != subject.packages.is_empty()
        {
            let message = "One of the two SBOMs tells less than a full one, so a finding may only seem new or fixed";
            outcome.uncertain.push(Caveat::new("comparison", message));
        }
    }
    outcome.judge(&policy);
    let ignored = scanner.ignored_variables().into_iter().map(|name| {
        Problem::new(format!("`{name}` is ignored"))
            .help("only the workspace's exceptions hide a finding")
    });
    for warning in ignored.chain(policy.warnings()) {
        report::warning(&warning);
        outcome.warnings.push(warning.message);
    }
    Ok(outcome)
}

impl Outcome {
    fn note_unknown(&mut self, unknown: &Unknown, subject: &Subject, policy: &Policy<'_>) {
        if unknown.go {
            let message =
                "The database seems to have no advisory for any of the image's Go modules";
            self.uncertain.push(Caveat::new("go-advisories", message));
        }
        if !unknown.os {
            let message = "Kernels that the database has no advisory for";
            self.not_scanned
                .extend(Caveat::about("kernel", message, unknown.kernels.clone()));
            return;
        }
        let why = match subject.packages.len() {
            0 => "the SBOM lists no deb or rpm packages".to_owned(),
            count => format!(
                "the database of `{}` has no advisory for any version of its {count} packages",
                self.scanner
            ),
        };
        let os = format!("{} {}", subject.system.id, subject.system.version);
        let mut message = format!("The OS, {os}, because {why}");
        match policy.excuse_for_the_os().filter(|it| !it.expired) {
            Some(excuse) => message += &format!(". This is excepted until {}: {}", excuse.expires, excuse.reason),
            // Without a gate, an image that cannot be scanned is only reported. A useless database is not.
            None if subject.packages.is_empty() && self.gate.fail_on.is_none() => {}
            None => self.failures.push(format!("{os} was not scanned, because {why}; an exception for `{UNSCANNED_OS}` accepts that")),
        }
        self.not_scanned.insert(0, Caveat::new("os", message));
    }

    /// A package's name may hold its version, as a kernel's does, so findings go by their source.
    fn compare(&mut self, earlier: &Artifact, mut before: Vec<Finding>) {
        let key = |it: &Finding| (it.id.clone(), it.source.clone());
        let [old, new] =
            [&before, &self.findings].map(|all| BTreeSet::from_iter(all.iter().map(key)));
        for finding in &mut self.findings {
            finding.new = Some(!old.contains(&key(finding)));
        }
        before.retain(|it| !new.contains(&key(it)));
        self.since = Some(Comparison {
            target: earlier.record.target.clone(),
            image_version: earlier.record.image_version.clone(),
            new: Vec::new(),
            fixed: before,
        });
    }

    fn judge(&mut self, policy: &Policy<'_>) {
        for mut finding in std::mem::take(&mut self.findings) {
            finding.exception = policy.excuse(&finding);
            if finding.exception.as_ref().is_some_and(|it| !it.expired) {
                self.excepted.push(finding);
            } else {
                finding.fails = self.gate.stops(&finding);
                self.findings.push(finding);
            }
        }
        if let Some(since) = &mut self.since {
            since.new = self
                .findings
                .iter()
                .filter(|it| it.new == Some(true))
                .cloned()
                .collect();
        }
        if let Some(lowest) = self.gate.fail_on {
            let unrated = self
                .findings
                .iter()
                .filter(|it| it.severity == Severity::Unknown);
            let unrated = unrated
                .filter(|_| lowest > Severity::Unknown)
                .map(|it| it.id.clone());
            let message = "These have no severity yet, so only `--fail-on unknown` fails on them";
            self.uncertain
                .extend(Caveat::about("unrated", message, unrated));
            match self.findings.iter().filter(|it| it.fails).count() {
                0 => {}
                1 => self
                    .failures
                    .push(format!("1 finding is {lowest} or above")),
                count => self
                    .failures
                    .push(format!("{count} findings are {lowest} or above")),
            }
        }
        self.passed = self.failures.is_empty();
    }
}
