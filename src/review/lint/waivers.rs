//! Findings that a workspace accepts: `# vhd-waive RULE: REASON`, and `[[review.waive]]`.

use super::rules::{Rule, Severity};
use super::{Context, Finding};
use crate::report::{Origin, Problem, Source};
use crate::review::policy;
use anyhow::Result;
use clap::ValueEnum;
use globset::GlobMatcher;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

const MARK: &str = "# vhd-waive";

struct Waiver {
    rule: Rule,
    origin: Origin,
    /// For one in the manifest.
    files: Option<GlobMatcher>,
}

/// Drops the findings that are waived, and adds one for each waiver that is wrong or needless.
pub(super) fn apply(mut findings: Vec<Finding>, context: &Context<'_>) -> Result<Vec<Finding>> {
    let workspace = context.matrix.workspace;
    let scripts = context
        .library
        .scripts
        .values()
        .filter(|script| script.written_in.is_none());
    let sources = (scripts.map(|script| &script.source))
        .chain(workspace.documents.iter().map(|document| &document.source))
        .chain(findings.iter().map(|finding| &finding.origin.source));
    let sources: BTreeMap<_, _> = sources.map(|source| (&source.name, source)).collect();
    let mut written: Vec<_> = sources.into_values().flat_map(comments).collect();
    for entry in workspace.entries(|manifest| &manifest.review.waive) {
        let files = policy::glob(&entry.file, entry.document)?.compile_matcher();
        written.push(Waiver::new(
            &entry.rule,
            &entry.reason,
            entry.document.origin(&entry.file),
            Some(files),
        ));
    }

    let mut complaints = Vec::new();
    let (mut waivers, all) = (Vec::new(), findings.clone());
    for waiver in written {
        match waiver {
            Ok(waiver) => waivers.push(waiver),
            Err(complaint) => complaints.push(*complaint),
        }
    }
    findings.retain(|finding| !waivers.iter().any(|waiver| waiver.covers(finding)));
    // Whether shellcheck objects depends on the machine, and builtin's are not the user's to remove.
    let removable = waivers.iter().filter(|waiver| {
        waiver.rule != Rule::Shell && !waiver.origin.file().starts_with("builtin:")
    });
    for waiver in removable.filter(|waiver| !all.iter().any(|finding| waiver.covers(finding))) {
        let message = format!("`{}` finds nothing here to waive", waiver.rule);
        complaints.push(Finding {
            severity: Severity::Warning,
            ..Finding::new(
                Rule::Waiver,
                waiver.origin.clone(),
                message,
                "remove the waiver",
            )
        });
    }
    findings.extend(complaints);
    Ok(findings)
}

fn comments(source: &Arc<Source>) -> Vec<Result<Waiver, Box<Finding>>> {
    let waivers = source.text.match_indices(MARK).map(|(start, _)| {
        let comment = source.text[start..].lines().next().unwrap_or_default();
        let written = &comment[MARK.len()..];
        let (rule, reason) = written.split_once(':').unwrap_or((written, ""));
        Waiver::new(
            rule.trim(),
            reason,
            source.at(start..start + comment.len()),
            None,
        )
    });
    waivers.collect()
}

impl Waiver {
    fn new(
        rule: &str,
        reason: &str,
        origin: Origin,
        files: Option<GlobMatcher>,
    ) -> Result<Self, Box<Finding>> {
        let (message, help) = match Rule::from_str(rule, true) {
            Ok(rule) if !reason.trim().is_empty() => {
                return Ok(Self {
                    rule,
                    origin,
                    files,
                });
            }
            Ok(rule) => (format!("the waiver of `{rule}` gives no reason"), None),
            Err(_) => {
                let mut problem = Problem::unknown(
                    "rule",
                    rule,
                    Rule::value_variants().iter().map(Rule::to_string),
                );
                (problem.message, problem.help.pop())
            }
        };
        let help = help.unwrap_or_else(|| format!("write `{MARK} RULE: REASON`"));
        Err(Box::new(Finding::new(Rule::Waiver, origin, message, help)))
    }

    fn covers(&self, finding: &Finding) -> bool {
        self.rule == finding.rule
            && match &self.files {
                Some(files) => files.is_match(finding.origin.file().trim_start_matches("builtin:")),
                None => {
                    self.origin.file() == finding.origin.file()
                        && reach(finding).contains(&self.origin.line())
                }
            }
    }
}

/// The lines on which a waiver of the finding may stand: its statement or table, and the
/// comments directly above that.
fn reach(finding: &Finding) -> RangeInclusive<usize> {
    let lines: Vec<&str> = finding.origin.source.text.lines().map(str::trim).collect();
    let text = |number: usize| {
        number
            .checked_sub(1)
            .and_then(|index| lines.get(index))
            .copied()
            .unwrap_or_default()
    };
    let continues = |number: usize| {
        ["\\", "|", "&&", "`"]
            .iter()
            .any(|end| text(number).ends_with(end))
    };
    let (mut first, mut last) = (finding.origin.line(), finding.origin.line());
    match finding.rule {
        Rule::UnusedPart => return 1..=usize::MAX,
        Rule::UnevenArch => {
            while !text(first).starts_with(['[', '{']) && !text(first - 1).is_empty() {
                first -= 1;
            }
            while text(last + 1).starts_with(char::is_alphabetic) {
                last += 1;
            }
        }
        _ => {
            while continues(first - 1) {
                first -= 1;
            }
            while continues(last) {
                last += 1;
            }
        }
    }
    while text(first - 1).starts_with('#') {
        first -= 1;
    }
    first..=last
}
