use super::arguments::{Format, PlanArgs};
use crate::azure::site::SiteArgs;
use crate::builder::requirements;
use crate::host::{cancel, files};
use crate::image::locate;
use crate::image::record::Record;
use crate::image::vhd;
use crate::node::config::NodeConfig;
use crate::node::hotfix::Hotfix;
use crate::plan::Plan;
use crate::report::{self, Problem};
use crate::verify::join::{self, Join};
use crate::verify::script::Script;
use crate::verify::{self, Outcome};
use crate::workspace::node::CustomData;
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

/// Boot a throw-away copy of an image, and check it against its build.json
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd test out/debian-12-gen2 --join --junit test.xml")]
pub struct Args {
    /// A VHD, an output folder, or a target's folder with one version in it; a candidate boots on Azure
    #[arg(value_name = "VHD")]
    image: PathBuf,

    /// Also join it to a control plane on this machine, and run a pod on it
    #[arg(long)]
    join: bool,

    /// Provision from this node config, with the test's cluster in place of its own
    #[arg(long, value_name = "FILE", requires = "join")]
    node_config: Option<PathBuf>,

    /// Provision with the scripts that changed since the image was built
    #[arg(long, requires = "join")]
    hotfix: bool,

    /// Also write the result here, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    #[command(flatten)]
    plan: PlanArgs,

    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,

    #[command(flatten)]
    site: SiteArgs,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    super::with_matrix(directory, |matrix| {
        let (folder, record) = locate::build(&args.image)?;
        let script = Script::new(matrix, &record)?;
        let plan = Plan::new(matrix, &record.image, record.builder, &args.plan.options()?)?;
        let outcome = match &record.candidate {
            Some(_) if args.join => {
                return Err(
                    Problem::new("only a local image can `--join` the test's cluster").into(),
                );
            }
            Some(candidate) => {
                let azure = args.site.apply(&plan.settings.azure)?;
                cancel::watch()?;
                verify::candidate::test(candidate, &record, &azure, &script)?
            }
            None => test_locally(args, &folder, &record, &plan, &script)?,
        };
        if let Some(path) = &args.junit {
            files::write_atomically(path, outcome.to_junit())?;
        }
        match args.format {
            Format::Text => report::data(outcome.to_text())?,
            Format::Json => report::json(&outcome)?,
        }
        let failed: Vec<&str> = outcome
            .failures()
            .map(|check| check.name.as_str())
            .collect();
        ensure!(
            outcome.passed,
            "`{}` failed: {}",
            record.target,
            failed.join(", ")
        );
        Ok(())
    })
}

fn test_locally(
    args: &Args,
    folder: &Path,
    record: &Record,
    plan: &Plan,
    script: &Script,
) -> Result<Outcome> {
    if plan.settings.node.custom_data != CustomData::CloudInit {
        let problem = Problem::new(format!(
            "`{}` has no cloud-init to let a local test in",
            record.target
        ));
        return Err(problem.help("build and test it on Azure").into());
    }
    let is_disk = args.image.is_file()
        && args
            .image
            .extension()
            .is_none_or(|extension| extension != "json");
    let disk = if is_disk {
        args.image.clone()
    } else {
        folder.join(record.disk_name())
    };
    vhd::disk_size(&disk).map_err(|error| Problem::new(format!("{error:#}")))?;
    let config = args
        .node_config
        .as_deref()
        .map(NodeConfig::read)
        .transpose()?;
    let hotfix = args
        .hotfix
        .then(|| Hotfix::between(record, plan))
        .transpose()?;
    let mut lacks = requirements::for_virtual_machine(record.image.arch);
    if args.join {
        lacks.extend(join::lacks());
    }
    requirements::require("this test", &lacks)?;
    cancel::watch()?;
    let join = args
        .join
        .then(|| Join::prepare(record, plan, config, hotfix.as_ref()))
        .transpose()?;
    verify::local::test(&disk, record, plan, script, join)
}
