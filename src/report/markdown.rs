//! Markdown in which other people's text stays text.

use super::redact;

/// For a sentence or a table's cell. Secrets are masked first: escaping would respell them.
pub fn text(text: &str) -> String {
    let mut escaped = String::new();
    for c in redact::mask(text).chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' => escaped.extend(['\\', c]),
            c if c.is_control() => escaped.push(' '),
            c => escaped.push(c),
        }
    }
    escaped
}

/// Cells are plain text.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let mut table = line(header.iter().map(|cell| text(cell)).collect());
    table += &line(vec!["---".to_owned(); header.len()]);
    for row in rows {
        table += &line(row.iter().map(|cell| text(cell)).collect());
    }
    table
}

/// A code block that nothing inside it can end.
pub fn block(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max();
    let fence = "`".repeat(longest_run.unwrap_or_default().max(2) + 1);
    format!("{fence}text\n{text}\n{fence}\n")
}
