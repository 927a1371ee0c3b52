//! Tells an error that ended a step from one that the step got past, by what it printed next.

use super::log::Line;
use super::signatures::{Retry, Signature, Stage};
use crate::report::pattern;
use regex::Regex;
use std::sync::LazyLock;

/// A script that prints this many lines about other things has gone on with its work.
const LINES_OF_OTHER_WORK: usize = 3;

static TRIES_AGAIN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i-u)\bretry|\btrying again"));
static WENT_WELL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)\b(?:succeeded|successful(?:ly)?|recovered|continuing|ignor(?:ed|ing))\b")
});
static AN_ERROR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)^E: |\b(?:error|fatal|fail(?:ed|ure|s)?|cannot|unable|never|not|no|panic)\b")
});
/// An error that has a cause of its own.
static ANOTHER_CAUSE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)command not found|no such file|permission denied|syntax error|unbound variable|unable to locate package|no installation candidate|traceback|segmentation fault|checksum (?:mismatch|did not)|\b404\b",
    )
});
/// A line that only explains an earlier error, or passes it on.
static AFTERMATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b(?:apt|apt-get|dpkg|t?dnf|lock|fetch|download|install|update|attach|pull|index files|attempts?|retry|retries|retrying|giving up|exit(?:ed|ing)?|polling|sending request|deployment)\b|Deployment(?:Failed|Failure)|^(?:Code|Message|Target) ?:|^make|^- |^Hashes of|^Last modification|^Release file|^Reading package lists|^ERROR: +->",
    )
});

pub(super) fn got_past(signature: &Signature, later: &[&Line]) -> bool {
    let is_guests = signature.stage == Some(Stage::Provision);
    let is_transient = signature.retry != Retry::No;
    later.iter().any(|line| dismisses(signature, &line.text))
        || (is_guests && is_transient && went_on(later))
}

fn dismisses(signature: &Signature, text: &str) -> bool {
    if signature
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
    signature.retry != Retry::No && (ANOTHER_CAUSE.is_match(text) || !AFTERMATH.is_match(text))
}

fn went_on(later: &[&Line]) -> bool {
    let is_other_work = |line: &&&Line| !AFTERMATH.is_match(&line.text);
    let mut after_a_retry = later
        .iter()
        .skip_while(|line| !TRIES_AGAIN.is_match(&line.text))
        .skip(1);
    later.iter().filter(is_other_work).count() >= LINES_OF_OTHER_WORK
        || after_a_retry.any(|line| is_other_work(&line))
}
