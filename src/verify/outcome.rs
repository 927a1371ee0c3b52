//! What a test found, as text, JSON and JUnit.

use crate::image::record::Record;
use crate::report::{self, redact};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::time::Instant;

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub passed: bool,
    /// Why it failed, or was skipped.
    pub message: Option<String>,
    pub seconds: f64,
    #[serde(skip)]
    is_skipped: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Phase {
    pub name: String,
    pub seconds: f64,
}

/// What must differ between two machines made from one image.
#[derive(Debug, Serialize)]
pub struct Machine {
    pub id: String,
    pub host_keys: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub target: String,
    pub image_version: String,
    pub pis: Option<String>,
    pub passed: bool,
    pub checks: Vec<Check>,
    /// They are not among `checks`, and have not passed.
    pub skipped: Vec<Check>,
    pub phases: Vec<Phase>,
    pub machine: Option<Machine>,
    /// The node's `provision.json`.
    pub provision: Option<serde_json::Value>,
    /// One for each local boot.
    pub console_logs: Vec<PathBuf>,
}

impl Check {
    pub fn new(name: impl Into<String>, failure: Option<String>, seconds: f64) -> Self {
        let message = failure.map(|text| redact::relay(&text));
        Self {
            name: name.into(),
            passed: message.is_none(),
            message,
            seconds,
            is_skipped: false,
        }
    }

    pub fn skipped(name: &str, why: &str) -> Self {
        Self {
            is_skipped: true,
            ..Self::new(name, Some(why.to_owned()), 0.0)
        }
    }
}

impl Outcome {
    pub fn new(record: &Record) -> Self {
        Self {
            target: record.target.clone(),
            image_version: record.image_version.clone(),
            pis: record.pis.as_ref().map(|pis| pis.name.clone()),
            passed: false,
            checks: Vec::new(),
            skipped: Vec::new(),
            phases: Vec::new(),
            machine: None,
            provision: None,
            console_logs: Vec::new(),
        }
    }

    /// Says that `check` has ended. A part of one is worth a line only if it has failed.
    pub fn show(&self, check: &Check) {
        let (target, name) = (&self.target, &check.name);
        match &check.message {
            None if name.contains('/') => {}
            None => report::note(format!("{target}: ok {name}")),
            Some(why) if check.is_skipped => {
                report::note(format!("{target}: skipped {name}: {why}"))
            }
            Some(why) => report::note(format!(
                "{target}: FAILED {name}: {}",
                why.lines().next().unwrap_or_default()
            )),
        }
    }

    pub fn add(&mut self, checks: impl IntoIterator<Item = Check>) {
        let checks = Vec::from_iter(checks);
        checks.iter().for_each(|check| self.show(check));
        self.add_shown(checks);
    }

    pub fn add_shown(&mut self, checks: Vec<Check>) {
        let (skipped, run): (Vec<_>, Vec<_>) = checks.into_iter().partition(|it| it.is_skipped);
        self.skipped.extend(skipped);
        self.checks.extend(run);
        self.passed = !self.checks.is_empty() && self.checks.iter().all(|check| check.passed);
    }

    pub fn add_phase(&mut self, name: &str, seconds: f64) {
        self.phases.push(Phase {
            name: name.to_owned(),
            seconds,
        });
    }

    /// Times `work` as a phase, and reports it as a check of the same name.
    pub fn attempt<T>(
        &mut self,
        name: &str,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Option<T> {
        let began = Instant::now();
        let result = work(self);
        self.add_attempt(name, began, result.as_ref().err());
        result.ok()
    }

    pub fn add_attempt(&mut self, name: &str, began: Instant, failure: Option<&anyhow::Error>) {
        let seconds = began.elapsed().as_millis() as f64 / 1000.0;
        self.add_phase(name, seconds);
        let failure = failure.map(|error| format!("{error:#}"));
        self.add([Check::new(name, failure, seconds)]);
    }

    pub fn failures(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| !check.passed)
    }

    pub fn to_text(&self) -> String {
        let verdict = |check: &Check| match (check.passed, check.is_skipped) {
            (true, _) => "ok",
            (_, true) => "skipped",
            _ => "FAILED",
        };
        let checks = self.checks.iter().chain(&self.skipped);
        let checks = checks.map(|check| vec![check.name.clone(), verdict(check).to_owned()]);
        let phases = self
            .phases
            .iter()
            .map(|phase| vec![phase.name.clone(), format!("{:.1}", phase.seconds)]);
        let mut parts = vec![
            report::table(&["CHECK", "RESULT"], checks),
            report::table(&["PHASE", "SECONDS"], phases),
        ];
        let explain = |check: &Check| {
            format!(
                "{}: {}",
                check.name,
                check.message.as_deref().unwrap_or_default()
            )
        };
        parts.extend(self.failures().map(explain));
        parts.join("\n\n")
    }

    pub fn to_junit(&self) -> String {
        let pis = self.pis.iter().map(|name| format!(".{name}"));
        let suite = xml(&std::iter::once(self.target.clone())
            .chain(pis)
            .collect::<String>());
        let (failures, skipped) = (self.failures().count(), self.skipped.len());
        let tests = self.checks.len() + skipped;
        let mut lines = vec![
            r#"<?xml version="1.0" encoding="UTF-8"?>"#.to_owned(),
            format!(
                r#"<testsuites><testsuite name="{suite}" tests="{tests}" failures="{failures}" errors="0" skipped="{skipped}">"#
            ),
            "<properties>".to_owned(),
            format!(
                r#"<property name="image_version" value="{}"/>"#,
                xml(&self.image_version)
            ),
        ];
        for Phase { name, seconds } in &self.phases {
            lines.push(format!(
                r#"<property name="seconds.{}" value="{seconds:.3}"/>"#,
                xml(name)
            ));
        }
        lines.push("</properties>".to_owned());
        for Check {
            name,
            message,
            seconds,
            is_skipped,
            ..
        } in self.checks.iter().chain(&self.skipped)
        {
            let element = if *is_skipped { "skipped" } else { "failure" };
            let failure = message.as_deref().map(|text| {
                format!(
                    r#"<{element} message="{}">{}</{element}>"#,
                    xml(text.lines().next().unwrap_or_default()),
                    xml(text)
                )
            });
            let (name, failure) = (xml(name), failure.unwrap_or_default());
            lines.push(format!(r#"<testcase classname="{suite}" name="{name}" time="{seconds:.3}">{failure}</testcase>"#));
        }
        lines.push("</testsuite></testsuites>\n".to_owned());
        lines.join("\n")
    }
}

/// XML has no way to write most control characters.
fn xml(text: &str) -> String {
    let is_unwritable =
        |c: char| (c.is_control() && !"\n\t".contains(c)) || matches!(c, '\u{fffe}' | '\u{ffff}');
    handlebars::html_escape(&text.replace(is_unwritable, " "))
}
