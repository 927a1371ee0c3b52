//! `vhd` builds Kubernetes node images for Azure by driving Packer.
//!
//! `docs/architecture.md` says what each module is for and which may import which.

mod azure;
mod build;
mod builder;
mod cli;
mod components;
mod fetch;
mod host;
mod image;
mod import;
mod machine;
mod node;
mod packer;
mod plan;
mod release;
mod report;
mod review;
mod scan;
mod serve;
mod triage;
mod verify;
mod workspace;

fn main() -> std::process::ExitCode {
    host::janitor::attend(cli::main, azure::temporary::carry_out)
}
