use crate::report;
use crate::workspace::manifest::Manifest;
use anyhow::Result;

/// Print the JSON Schema of `vhd.toml`, for editors
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd schema")]
pub struct Args {}

pub fn run(_: &Args) -> Result<()> {
    report::json(&Manifest::schema())
}
