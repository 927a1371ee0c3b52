//! Everything a person or a pipeline reads. Data goes to stdout, the rest to stderr.

pub mod origin;
pub mod problem;
pub mod progress;
pub mod redact;

pub use origin::{Origin, Source};
pub use problem::Problem;

use anyhow::Result;
use comfy_table::{Table, presets};
use serde::Serialize;
use std::fmt::Display;
use std::io::{ErrorKind, Write};

/// Prints data. A reader that has gone away, as `head` does, is not an error.
pub fn data(text: impl Display) -> Result<()> {
    match writeln!(anstream::stdout().lock(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

pub fn json(value: &impl Serialize) -> Result<()> {
    data(serde_json::to_string_pretty(value)?)
}

pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Prints to stderr, above any progress bars, with secrets masked.
pub fn note(text: impl Display) {
    let text = redact::mask(&text.to_string());
    progress::suspend(|| {
        // With stderr closed there is nowhere left to complain.
        let _ = writeln!(anstream::stderr().lock(), "{text}");
    });
}

pub fn warning(problem: &Problem) {
    note(problem.render(annotate_snippets::Level::WARNING));
}

pub fn error(error: &anyhow::Error) {
    match error.downcast_ref::<Problem>() {
        Some(problem) => {
            let problem = problem.with_message(format!("{error:#}"));
            note(problem.render(annotate_snippets::Level::ERROR));
        }
        None => note(format!("error: {error:#}")),
    }
}
