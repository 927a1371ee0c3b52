//! Reads a log of Packer, `vhd` or a pipeline as bare lines.

use crate::report::{self, pattern};
use regex::Regex;
use std::sync::LazyLock;

/// A failure is at the end of a log.
const LAST_LINES: usize = 50_000;

static TIMESTAMPS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x-u) ^(?: \s* \[?
            (?: \d{4}[-/]\d\d[-/]\d\d[T\x20] )? \d\d:\d\d:\d\d (?: [.,]\d+ )? (?: Z | [+-]\d\d:?\d\d )?
            \]? :? (?: \x20ui (?: \x20error )? : )? (?: \s | $ ) )+",
    )
});
static MACHINE_READABLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^[0-9]{9,11},([^,]*),(?:ui,[a-z]+|error|([a-z-]+)),"));
/// How Packer or `vhd` says which build a line is from.
static SPEAKER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?-u)^(?:(?:==>|-->) ([\w.-]+)|\s*((?:[\w-]+\.)?(?:azure-arm|qemu|null)[\w.-]*|[\w.-]+-gen[12][\w-]*)):(?: |$)",
    )
});
static OUTCOME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^Build '([^']+)' (errored|finished)"));

pub(super) struct Line {
    /// In the log, from 1.
    pub number: usize,
    pub text: String,
    build: Option<String>,
}

/// Without blank lines, and without the lines of builds that ran beside the one that failed.
pub(super) fn read(log: &str) -> Vec<Line> {
    let skipped = log.lines().count().saturating_sub(LAST_LINES);
    let mut lines = Vec::new();
    for (number, raw) in (1..).zip(log.lines()).skip(skipped) {
        let plain = report::plain(raw);
        let message = unwrap_machine_readable(&TIMESTAMPS.replace(&plain, ""));
        lines.extend(
            message
                .split(['\n', '\r'])
                .filter_map(|text| bare(number, text)),
        );
    }
    if let Some(failed) = failed_build(&lines) {
        lines.retain(|line| line.build.as_ref().is_none_or(|build| *build == failed));
    }
    lines
}

fn unwrap_machine_readable(line: &str) -> String {
    match MACHINE_READABLE.captures(line) {
        None => line.to_owned(),
        Some(found) if found.get(2).is_some() => String::new(),
        Some(found) => line[found.get_match().end()..]
            .replace("%!(PACKER_COMMA)", ",")
            .replace(r"\r\n", "\n")
            .replace(r"\n", "\n"),
    }
}

fn bare(number: usize, text: &str) -> Option<Line> {
    let text = TIMESTAMPS.replace(text, "");
    let (build, text) = match SPEAKER.captures(&text) {
        Some(found) => (
            found.get(1).or(found.get(2)),
            &text[found.get_match().end()..],
        ),
        None => (
            OUTCOME.captures(&text).and_then(|found| found.get(1)),
            &*text,
        ),
    };
    let text = text.trim();
    (!text.is_empty()).then(|| Line {
        number,
        text: text.to_owned(),
        build: build.map(|name| name.as_str().to_owned()),
    })
}

/// The last build whose last attempt failed, if there were others to tell it from.
fn failed_build(lines: &[Line]) -> Option<String> {
    let mut ended: Vec<(String, bool)> = Vec::new();
    for found in lines
        .iter()
        .rev()
        .filter_map(|line| OUTCOME.captures(&line.text))
    {
        if ended.iter().all(|(name, _)| *name != found[1]) {
            ended.push((found[1].to_owned(), &found[2] == "errored"));
        }
    }
    let are_several = ended.len() > 1;
    let failed = ended.into_iter().find(|(_, failed)| *failed && are_several);
    failed.map(|(name, _)| name)
}
