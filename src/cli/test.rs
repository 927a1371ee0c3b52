use super::arguments::{Output, PlanArgs};
use crate::azure::site::SiteArgs;
use crate::builder;
use crate::host::files;
use crate::image::artifact::Artifact;
use crate::node::config::NodeConfig;
use crate::plan::Plan;
use crate::verify::{self, Joining, service::Service};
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

    /// Boot it under systemd-nspawn, as root, and skip the checks that need its own kernel
    #[arg(long, conflicts_with = "join")]
    native: bool,

    /// Provision from this node config, with the test's cluster in place of its own
    #[arg(long, value_name = "FILE", requires = "join")]
    node_config: Option<PathBuf>,

    /// Provision with the scripts that changed since the image was built
    #[arg(long, requires = "join")]
    hotfix: bool,

    /// Provision with the reply of the `vhd serve` at this address, such as `http://127.0.0.1:8080`
    #[arg(long, value_name = "URL", requires_all = ["join", "request"], conflicts_with_all = ["node_config", "hotfix"])]
    service: Option<url::Url>,

    /// The JSON to send to `--service`, with the test's cluster in place of its own
    #[arg(long, value_name = "FILE", requires = "service")]
    request: Option<PathBuf>,

    /// Also write the result here, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    #[command(flatten)]
    plan: PlanArgs,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    site: SiteArgs,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    super::with_matrix_of(directory, &args.plan.release, |matrix| {
        let artifact = Artifact::find(&args.image)?;
        let builder = builder::named(&artifact.record.builder)?.capabilities();
        let plan = Plan::new(
            matrix,
            &artifact.record.image,
            builder,
            &args.plan.options()?,
        )?;
        let config = args.node_config.as_deref().map(NodeConfig::read);
        let service = args.service.as_ref().zip(args.request.as_deref());
        let service = service.map(|(url, request)| Service::new(url, request));
        let joining = args.join.then_some(Joining {
            config: config.transpose()?,
            hotfix: args.hotfix,
            service: service.transpose()?,
        });
        let outcome = verify::test(matrix, &artifact, &plan, joining, args.native, &args.site)?;
        if let Some(path) = &args.junit {
            files::write_atomically(path, outcome.to_junit())?;
        }
        args.output.print(&outcome, || outcome.to_text())?;
        super::test_summary::tell_pipeline(&outcome)?;
        let failed = Vec::from_iter(outcome.failures().map(|check| &*check.name)).join(", ");
        ensure!(outcome.passed, "`{}` failed: {failed}", outcome.target);
        Ok(())
    })
}
