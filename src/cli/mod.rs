//! The commands. Each file parses, calls and prints.

mod arguments;
mod build;
mod build_summary;
mod cache;
mod ci_matrix;
mod completions;
mod components;
mod diff;
mod doctor;
mod fetch;
mod gc;
mod import;
mod init;
mod init_files;
mod init_pipelines;
mod init_source;
mod like;
mod lint;
mod lock;
mod machine;
mod matrix;
mod node;
mod plan;
mod publish;
mod release;
mod release_upkeep;
mod render;
mod scan;
mod schema;
mod serve;
mod shell;
mod test;
mod test_summary;
mod triage;
mod watch;

use crate::plan::matrix::Matrix;
use crate::report::{self, Problem, pipeline};
use crate::workspace::Workspace;
use anyhow::Result;
use arguments::ReleaseArgs;
use clap::{Parser, Subcommand};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Builds Kubernetes node images for Azure by driving Packer
#[derive(Parser)]
#[command(name = "vhd", version)]
#[command(
    after_help = "Exit codes: 0 success, 1 a failed build or check, 2 bad usage or a bad workspace."
)]
struct Cli {
    /// Look for the workspace from this folder
    #[arg(
        short = 'C',
        global = true,
        value_name = "DIR",
        default_value = ".",
        hide_default_value = true
    )]
    directory: PathBuf,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Matrix(matrix::Args),
    Plan(plan::Args),
    Lint(lint::Args),
    Diff(diff::Args),
    Components(components::Args),
    Lock(lock::Args),
    Fetch(fetch::Args),
    Render(render::Args),
    Build(build::Args),
    Test(test::Args),
    Scan(scan::Args),
    Node(node::Args),
    Machine(machine::Args),
    Serve(serve::Args),
    Shell(shell::Args),
    Doctor(doctor::Args),
    Cache(cache::Args),
    Release(release::Args),
    Triage(triage::Args),
    Publish(publish::Args),
    Gc(gc::Args),
    Import(import::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

pub fn main() -> ExitCode {
    let Cli { directory, command } = match Cli::try_parse() {
        Ok(cli) => cli,
        // It quotes an argument, which whoever starts a run may have typed.
        Err(error) if error.use_stderr() && pipeline::active() => {
            report::note(error.to_string().trim_end());
            return ExitCode::from(2);
        }
        Err(error) => error.exit(),
    };
    pipeline::start_in(&directory);
    let result = match command {
        Command::Init(args) => init::run(&args, &directory),
        Command::Matrix(args) => matrix::run(&args, &directory),
        Command::Plan(args) => plan::run(&args, &directory),
        Command::Diff(args) => diff::run(&args, &directory),
        Command::Lint(args) => lint::run(&args, &directory),
        Command::Components(args) => components::run(&args, &directory),
        Command::Lock(args) => lock::run(&args, &directory),
        Command::Fetch(args) => fetch::run(&args, &directory),
        Command::Render(args) => render::run(&args, &directory),
        Command::Release(args) => release::run(&args, &directory),
        Command::Triage(args) => triage::run(&args, &directory),
        Command::Test(args) => test::run(&args, &directory),
        Command::Scan(args) => scan::run(&args, &directory),
        Command::Node(args) => node::run(&args, &directory),
        Command::Machine(args) => machine::run(&args, &directory),
        Command::Serve(args) => serve::run(&args, &directory),
        Command::Build(args) => build::run(&args, &directory),
        Command::Shell(args) => shell::run(&args, &directory),
        Command::Doctor(args) => doctor::run(&args, &directory),
        Command::Publish(args) => publish::run(&args, &directory),
        Command::Gc(args) => gc::run(&args, &directory),
        Command::Cache(args) => cache::run(&args),
        Command::Import(args) => import::run(&args),
        Command::Schema(args) => schema::run(&args),
        Command::Completions(args) => completions::run(&args),
    };
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    report::error(&error);
    ExitCode::from(if error.is::<Problem>() { 2 } else { 1 })
}

/// Opens the workspace around `directory`, and lends its matrix to `command`.
fn with_matrix<T>(directory: &Path, command: impl FnOnce(&Matrix<'_>) -> Result<T>) -> Result<T> {
    with_matrix_of(
        directory,
        &ReleaseArgs {
            kubernetes_version: None,
        },
        command,
    )
}

fn with_matrix_of<T>(
    directory: &Path,
    release: &ReleaseArgs,
    command: impl FnOnce(&Matrix<'_>) -> Result<T>,
) -> Result<T> {
    let mut workspace = Workspace::find(directory)?;
    workspace
        .kubernetes_version
        .clone_from(&release.kubernetes_version);
    let matrix = crate::builder::matrix(&workspace)?;
    matrix.warnings.iter().for_each(report::warning);
    command(&matrix)
}
