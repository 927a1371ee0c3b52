//! A scan's outcome for people: on a terminal, in release notes and in a run's summary.

use super::outcome::{Caveat, Finding, Outcome};
use crate::report::{self, markdown};

const HEADER: [&str; 6] = ["SEVERITY", "ID", "PACKAGE", "VERSION", "FIXED IN", "NOTE"];
const MOST_ITEMS_NAMED: usize = 5;
/// GitHub drops a summary of over 1 MiB.
const MOST_ROWS_IN_A_SUMMARY: usize = 100;

impl Outcome {
    pub fn to_text(&self) -> String {
        let mut parts = Vec::new();
        for (title, findings) in self.tables() {
            let table = report::table(&HEADER, findings.iter().map(cells));
            parts.push(format!("{title}:\n{table}"));
        }
        for (title, lines) in self.lists() {
            let lines = lines.iter().map(|it| format!("\n  - {}", one_line(it)));
            parts.push(format!("{title}:{}", String::from_iter(lines)));
        }
        parts.push(one_line(&self.summary()));
        parts.join("\n\n")
    }

    pub fn to_markdown(&self) -> String {
        let mut page = format!("{}\n", markdown::text(&self.summary()));
        for (title, lines) in self.lists() {
            page += &format!("\n### {title}\n\n");
            page.extend(lines.iter().map(|it| format!("- {}\n", markdown::text(it))));
        }
        for (title, findings) in self.tables() {
            let mut shown = Vec::from_iter(findings);
            shown.sort_by_key(|it| !it.fails);
            let rows = shown.into_iter().take(MOST_ROWS_IN_A_SUMMARY).map(cells);
            page += &format!(
                "\n### {}\n\n{}",
                markdown::text(&title),
                markdown::table(&HEADER, rows)
            );
            if findings.len() > MOST_ROWS_IN_A_SUMMARY {
                page += &format!("\nThe log has all {}.\n", findings.len());
            }
        }
        page
    }

    fn tables(&self) -> Vec<(String, &[Finding])> {
        let mut tables = vec![
            ("Findings".to_owned(), &self.findings[..]),
            ("Excepted".to_owned(), &self.excepted[..]),
        ];
        let since = self.since.iter();
        tables.extend(since.map(|it| (format!("Fixed since {}", it.image_version), &it.fixed[..])));
        tables.retain(|(_, findings)| !findings.is_empty());
        tables
    }

    fn lists(&self) -> Vec<(&'static str, Vec<String>)> {
        let lines = |all: &[Caveat]| all.iter().map(Caveat::to_line).collect();
        let mut lists = vec![
            ("Not scanned", lines(&self.not_scanned)),
            ("Uncertain", lines(&self.uncertain)),
            ("Failed", self.failures.clone()),
        ];
        lists.retain(|(_, lines)| !lines.is_empty());
        lists
    }

    fn summary(&self) -> String {
        let groups = self.findings.chunk_by(|a, b| a.severity == b.severity);
        let mut counts =
            Vec::from_iter(groups.map(|it| format!("{} {}", it.len(), it[0].severity)));
        counts.push(format!("{} excepted", self.excepted.len()));
        let mut summary = format!(
            "Findings in {} {}: {} ({}). On {}, {} scanned {} OS packages and {} Go modules, with a database of {}.",
            self.target,
            self.image_version,
            self.findings.len(),
            counts.join(", "),
            self.scanned_at.date_naive(),
            format!("{} {}", self.scanner, self.scanner_version).trim_end(),
            self.os_packages_scanned,
            self.go_modules_scanned,
            self.database_built_at.date_naive(),
        );
        if let Some(since) = &self.since {
            let (target, version) = (&since.target, &since.image_version);
            let (new, fixed) = (since.new.len(), since.fixed.len());
            summary += &format!(" Since {target} {version}: {new} new, {fixed} fixed.");
        }
        summary
    }
}

impl Caveat {
    pub(super) fn to_line(&self) -> String {
        match self.items.is_empty() {
            true => self.message.clone(),
            false => format!("{}: {}", self.message, some_of(&self.items)),
        }
    }
}

fn some_of(items: &[String]) -> String {
    match items.split_at_checked(MOST_ITEMS_NAMED) {
        Some((named, rest)) if !rest.is_empty() => {
            format!("{} and {} more", named.join(", "), rest.len())
        }
        _ => items.join(", "),
    }
}

fn cells(finding: &Finding) -> Vec<String> {
    let mut notes = Vec::new();
    notes.extend(finding.fails.then(|| "fails".to_owned()));
    notes.extend((finding.new == Some(true)).then(|| "new".to_owned()));
    notes.extend(finding.exception.iter().map(|it| match it.expired {
        true => format!("its exception expired on {}", it.expires),
        false => format!("until {}: {}", it.expires, it.reason),
    }));
    if !finding.paths.is_empty() {
        notes.push(format!("in {}", some_of(&finding.paths)));
    }
    let cells = [
        &finding.severity.to_string(),
        &finding.id,
        &finding.package,
        &finding.version,
        finding.fixed.as_deref().unwrap_or("-"),
        &notes.join("; "),
    ];
    cells.map(one_line).into()
}

/// Names come from guests and databases.
fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
