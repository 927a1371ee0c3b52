use super::arguments::Output;
use crate::azure::site::SiteArgs;
use crate::host::{self, cancel};
use crate::image::artifact::Artifact;
use crate::plan::{self, network::Network};
use crate::release::publish::{self, Options};
use crate::release::publish_regions::Regions;
use crate::release::{publish_commit, publish_root};
use crate::report::{Problem, pipeline};
use anyhow::Result;
use std::path::{Path, PathBuf};

/// Release a build: a candidate that passed its test or a local VHD to a Compute Gallery, or a root to a registry
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd publish out/ubuntu-24.04-gen2 --replicate westeurope=3")]
pub struct Args {
    /// A build's folder or a file in it, or a folder that holds just one build
    #[arg(value_name = "BUILD")]
    build: PathBuf,

    /// A blob container for the VHD; a local VHD needs one [env: CLASSIC_BLOB]
    #[arg(long, value_name = "URL")]
    container: Option<String>,

    /// Regions beyond the image's own, as `REGION[=COUNT],...` [env: REPLICATIONS]
    #[arg(long, value_name = "REGIONS")]
    replicate: Option<String>,

    /// Push a root to this repository; the tag is by default its version
    #[arg(long, value_name = "REGISTRY/REPOSITORY[:TAG]", conflicts_with_all = ["container", "replicate", "machine_template"])]
    registry: Option<String>,

    /// Publish an image whose base or components were replaced by local ones
    #[arg(long)]
    allow_substitutes: bool,

    /// Print the `image` block of a Cluster API `AzureMachineTemplate`, and not the version's id
    #[arg(long, conflicts_with = "format")]
    machine_template: bool,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    site: SiteArgs,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    let given = |flag: &Option<String>, variable: &str| {
        let flag = flag.clone().filter(|value| host::is_set(value));
        flag.or_else(|| host::variable(variable))
    };
    let regions = Regions::parse(&given(&args.replicate, "REPLICATIONS").unwrap_or_default())?;
    let artifact = Artifact::find(&args.build)?;
    artifact.refuse_quick("published")?;
    if args.machine_template && artifact.record.kubernetes_version.is_none() {
        let problem = Problem::new(format!(
            "`{}` is no image for Cluster API",
            artifact.record.target
        ));
        return Err(problem
            .help("build a target with the feature `kubeadm`")
            .into());
    }
    super::with_matrix(directory, |matrix| {
        publish_commit::judge(&artifact.record, matrix.workspace)?;
        let settings = plan::azure::settings_of(matrix, &artifact.record.image)?;
        cancel::watch()?;
        if let Some(repository) = &args.registry {
            let options = publish_root::Options {
                repository,
                network: Network::of(matrix.workspace)?,
                allow_substitutes: args.allow_substitutes,
            };
            let pushed = publish_root::publish(&artifact, &settings, &options)?;
            pipeline::set_output("VHD_PUBLISHED_ID", &pushed.id);
            return args.output.print(&pushed, || &pushed.id);
        }
        let options = Options {
            site: args.site.clone(),
            container: given(&args.container, "CLASSIC_BLOB"),
            regions,
            network: Network::of(matrix.workspace)?,
            allow_substitutes: args.allow_substitutes,
        };
        let published = publish::publish(&artifact, &settings, &options)?;
        pipeline::set_output("VHD_PUBLISHED_ID", &published.id.to_string());
        args.output
            .print(&published, || match args.machine_template {
                true => published.machine_template_image(),
                false => published.id.to_string(),
            })
    })
}
