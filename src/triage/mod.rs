//! Says why a build failed, from its log.

mod diagnosis;
mod log;
mod scene;
mod signatures;

pub use diagnosis::Diagnosis;
pub use signatures::{Retry, Signatures};

use crate::report::pattern;
use log::Line;
use regex::Regex;
use scene::Scene;
use signatures::Signature;
use std::sync::LazyLock;

/// A step that printed more than this after an error had got past it.
const MOST_LINES_AFTER_A_CAUSE: usize = 25;
const LINES_OF_EVIDENCE: usize = 8;

static WENT_WELL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)\b(?:succeeded|successful(?:ly)?|recovered|continuing|ignor(?:ed|ing))\b")
});
static AN_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)^E: |\b(?:error|fatal|fail(?:ed|ure|s)?|cannot|unable|never|not|no|panic)\b")
});
/// An error that has a cause of its own.
static ANOTHER_CAUSE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)command not found|no such file|permission denied|syntax error|unbound variable|unable to locate package|no installation candidate|traceback|segmentation fault|checksum|\b404\b",
    )
});
/// An error that only passes an earlier one on.
static AFTERMATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b(?:apt|apt-get|dpkg|t?dnf|lock|fetch|download|install|update|attach|pull|index files|attempts?|retry|retries|retrying|giving up|exit(?:ed|ing)?|polling|sending request|deployment)\b|Deployment(?:Failed|Failure)|^(?:Code|Message|Target) ?:|^make|^ERROR: +->",
    )
});

impl Signatures {
    /// `log` is the output of Packer, `az`, `vhd` or a pipeline's job.
    pub fn diagnose(&self, log: &str) -> Diagnosis {
        let lines = log::read(log);
        let scene = Scene::find(&lines);
        let verdict = &scene.verdict[..scene.verdict.len().min(MOST_LINES_AFTER_A_CAUSE)];
        let output: Vec<&Line> = scene
            .output
            .iter()
            .copied()
            .filter(|line| !is_trace(line))
            .collect();
        let output = &output[output.len().saturating_sub(MOST_LINES_AFTER_A_CAUSE + 1)..];
        let matching = |line: &Line| {
            let mut candidates = self
                .0
                .iter()
                .filter(|signature| signature.can_be_in(&scene));
            candidates.find(|signature| signature.pattern.is_match(&line.text))
        };
        let in_verdict = (0..verdict.len())
            .find_map(|at| Some((matching(verdict[at])?, verdict[at..].to_vec())));
        let cause = in_verdict.or_else(|| {
            let (at, signature) = (0..output.len())
                .rev()
                .find_map(|at| Some((at, matching(output[at])?)))?;
            let was_passed = output[at + 1..]
                .iter()
                .any(|later| signature.is_dismissed_by(later));
            (!was_passed).then(|| (signature, [&output[at..], verdict].concat()))
        });
        match cause {
            Some((signature, evidence)) => Diagnosis::new(
                &scene,
                Some(signature),
                evidence.into_iter().take(LINES_OF_EVIDENCE),
            ),
            None => {
                let last = &output[output.len().saturating_sub(LINES_OF_EVIDENCE - 1)..];
                Diagnosis::new(&scene, None, last.iter().chain(verdict.first()).copied())
            }
        }
    }
}

impl Signature {
    fn can_be_in(&self, scene: &Scene<'_>) -> bool {
        !self.only_in_stage || scene.stage.is_none() || scene.stage == self.stage
    }

    /// Whether a later line shows that the step got past this error.
    fn is_dismissed_by(&self, later: &Line) -> bool {
        let text = &later.text;
        if self
            .recovered
            .as_ref()
            .is_some_and(|recovered| recovered.is_match(text))
        {
            return true;
        }
        if !AN_ERROR.is_match(text) && !ANOTHER_CAUSE.is_match(text) {
            return WENT_WELL.is_match(text);
        }
        // A lasting fault, such as a full disk, causes errors of every kind. Scripts retry the
        // others themselves, so another error means that one of their attempts worked.
        self.retry != Retry::No && (ANOTHER_CAUSE.is_match(text) || !AFTERMATH.is_match(text))
    }
}

/// `set -x` shows commands, which may quote the very errors that they look for.
fn is_trace(line: &Line) -> bool {
    line.text.starts_with('+') && line.text.trim_start_matches('+').starts_with(' ')
}
