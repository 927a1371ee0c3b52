use super::arguments::Format;
use crate::builder::qemu;
use crate::builder::requirements::{self, Lack};
use crate::packer::run::Packer;
use crate::plan::Builder;
use crate::plan::target::Arch;
use crate::report;
use anyhow::{Result, ensure};
use serde::Serialize;

/// List the builders that work on this machine, and what the others lack
#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if no builder works.\n\nExample:\n  vhd doctor")]
pub struct Args {
    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    builders: Vec<Ability>,
    /// What only some commands or bases need.
    extras: Vec<Ability>,
    packer: Option<String>,
    qemu_accelerator: String,
}

#[derive(Serialize)]
struct Ability {
    name: String,
    usable: bool,
    missing: Vec<Lack>,
}

pub fn run(args: &Args) -> Result<()> {
    let arch = if qemu::is_native(Arch::Arm64) {
        Arch::Arm64
    } else {
        Arch::Amd64
    };
    let packer = Packer::find();
    let ability = |name: &str, missing: Vec<Lack>| Ability {
        name: name.to_owned(),
        usable: missing.is_empty(),
        missing,
    };
    let builders = [Builder::Nspawn, Builder::Qemu, Builder::Azure].map(|builder| {
        let mut missing = requirements::for_builder(builder, arch);
        if let Err(error) = &packer {
            missing.extend(requirements::unusable_packer(error));
        }
        ability(&builder.to_string(), missing)
    });
    let report = Report {
        builders: builders.into(),
        extras: vec![ability("Debian base", requirements::for_bootstrap())],
        packer: packer.ok().map(|packer| packer.version.to_string()),
        qemu_accelerator: qemu::accelerator(arch),
    };
    match args.format {
        Format::Json => report::json(&report)?,
        Format::Text => report::data(describe(&report))?,
    }
    ensure!(
        report.builders.iter().any(|builder| builder.usable),
        "no builder works on this machine"
    );
    Ok(())
}

fn describe(report: &Report) -> String {
    let mut lines = Vec::new();
    for ability in report.builders.iter().chain(&report.extras) {
        lines.push(format!(
            "{}: {}",
            ability.name,
            if ability.usable {
                "usable"
            } else {
                "not usable"
            }
        ));
        lines.extend(
            ability
                .missing
                .iter()
                .map(|lack| format!("  needs {}: {}", lack.what, lack.remedy)),
        );
    }
    lines.push(format!(
        "Packer: {}",
        report.packer.as_deref().unwrap_or("none")
    ));
    lines.push(match report.qemu_accelerator.as_str() {
        "tcg" => "QEMU acceleration: none, so its guests are slow".to_owned(),
        accelerator => format!("QEMU acceleration: {accelerator}"),
    });
    lines.join("\n")
}
