use super::ci_matrix;
use crate::plan::matrix::{Matrix, Row};
use crate::plan::{Options, Plan};
use crate::report::{self, Problem};
use crate::review::affected::{self, Affected};
use crate::workspace::manifest::Family;
use anyhow::Result;
use std::collections::BTreeSet;
use std::path::Path;

/// List the targets, and check that each can be planned
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd matrix 'ubuntu-24.04-*'")]
pub struct Args {
    /// Names, SKUs, groups or globs; all targets if none is given
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<String>,

    /// Only the targets of this family
    #[arg(long, value_enum)]
    family: Option<Family>,

    /// Only the targets whose plan differs from that at this git revision, with the reasons
    #[arg(long, value_name = "REV")]
    affected: Option<String>,

    /// Only the targets that a local builder can build on this processor, and whose secrets are set
    #[arg(long)]
    buildable_here: bool,

    /// Fail if no target is listed, so that a release of nothing does not pass
    #[arg(long)]
    fail_if_empty: bool,

    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
    /// The matrix of an Azure Pipelines job; in a pipeline, also as output variables
    Ado,
    /// The matrix of a GitHub Actions job; in a workflow, also as outputs of the step
    Github,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    super::with_matrix(directory, |matrix| {
        let mut rows = matrix.select(&args.selectors)?;
        rows.retain(|row| args.family.is_none_or(|family| row.target.family == family));
        let affected = args.affected.as_deref();
        let affected = affected.map(|revision| affected::since(matrix, &rows, revision));
        let mut affected = affected.transpose()?;
        match &affected {
            Some(affected) => rows = affected.iter().map(|one| one.row).collect(),
            None => plan_each(matrix, &rows)?,
        }
        if args.buildable_here {
            for row in std::mem::take(&mut rows) {
                rows.extend(ci_matrix::is_buildable_here(matrix, row)?.then_some(row));
            }
            if let Some(affected) = &mut affected {
                affected.retain(|one| rows.iter().any(|row| row.target == one.row.target));
            }
        }
        args.judge(print(&rows, affected.as_deref(), args.format)?)
    })
}

/// A declaration that some target cannot have is worth one warning.
fn plan_each(matrix: &Matrix<'_>, rows: &[&Row]) -> Result<()> {
    let mut warned = BTreeSet::new();
    for row in rows {
        let plan = Plan::new(
            matrix,
            &row.target,
            matrix.release_builder,
            &Options::default(),
        )?;
        let place = |it: &Problem| it.origin.as_ref().map(ToString::to_string);
        // A workspace may be older than an optional target, and need not suit it.
        let refusal = plan
            .refusal
            .filter(|it| !matrix.is_optional(&row.target) && warned.insert(place(it)));
        refusal.inspect(report::warning);
    }
    Ok(())
}

impl Args {
    fn judge(&self, listed: usize) -> Result<()> {
        let problem = Problem::new("no target is left to build");
        let problem = problem.help("check the selectors, `[groups]` and `--family`");
        match (listed, self.format) {
            (0, _) if self.fail_if_empty => return Err(problem.into()),
            // A change may well affect nothing.
            (0, Format::Ado | Format::Github) if self.affected.is_none() => {
                report::warning(&problem.help("`--fail-if-empty` makes this an error"));
            }
            _ => {}
        }
        Ok(())
    }
}

/// Returns the number of targets listed.
fn print(rows: &[&Row], affected: Option<&[Affected<'_>]>, format: Format) -> Result<usize> {
    match (format, affected) {
        (Format::Ado, _) => return ci_matrix::print(rows, ci_matrix::for_azure),
        (Format::Github, _) => return ci_matrix::print(rows, ci_matrix::for_github),
        (Format::Json, None) => report::json(&rows)?,
        (Format::Json, Some(affected)) => report::json(&affected)?,
        (Format::Text, None) => {
            let header = ["TARGET", "SKU", "DEFINITION", "BASE ON AZURE"];
            report::data(report::table(&header, rows.iter().copied().map(cells)))?;
        }
        (Format::Text, Some(affected)) => {
            let cells =
                |one: &Affected<'_>| vec![one.row.target.name.clone(), one.reasons.join("\n")];
            report::data(report::table(
                &["TARGET", "WHY"],
                affected.iter().map(cells),
            ))?;
        }
    }
    Ok(rows.len())
}

fn cells(row: &Row) -> Vec<String> {
    let base = row.base.as_ref().map_or("none".to_owned(), |base| {
        format!("{}:{}", base.name(), base.version)
    });
    vec![
        row.target.name.clone(),
        row.sku.clone(),
        row.definition.clone(),
        base,
    ]
}
