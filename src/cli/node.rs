use super::arguments::{Output, PlanArgs};
use crate::builder;
use crate::image::artifact::Artifact;
use crate::node::config::NodeConfig;
use crate::node::hotfix::Hotfix;
use crate::node::{self, CUSTOM_DATA, PROTECTED_SETTINGS, Provisioning};
use crate::plan::{Plan, azure};
use crate::report::{self, Problem};
use anyhow::Result;
use serde_json::json;
use std::path::{Path, PathBuf};

/// Write the custom data and the extension's command that make a node of an image
#[derive(clap::Args)]
#[command(
    after_help = "The bootstrap token is read from BOOTSTRAP_TOKEN, and a service principal's secret from NODE_CLIENT_SECRET.\n\nExample:\n  vhd node ubuntu-24.04-gen2 pool.toml --out pool"
)]
pub struct Args {
    /// The name or SKU of the node's image
    target: String,

    /// The node config
    #[arg(value_name = "NODE_CONFIG")]
    config: PathBuf,

    /// Where `custom-data` and `protected-settings.json` go
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// Also carry the scripts that changed since this image: its output folder or `build.json`
    #[arg(long, value_name = "IMAGE")]
    hotfix: Option<PathBuf>,

    /// Run only the base phase, on a VM that you then capture yourself; needs no cluster or token
    #[arg(long)]
    bake: bool,

    #[command(flatten)]
    plan: PlanArgs,

    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    super::with_matrix_of(directory, &args.plan.release, |matrix| {
        let config = NodeConfig::read(&args.config)?;
        let image = args.hotfix.as_deref().map(Artifact::find).transpose()?;
        let builder = match &image {
            Some(image) => builder::named(&image.record.builder)?.capabilities(),
            None => matrix.release_builder,
        };
        let target = &matrix.select_one(&args.target)?.target;
        let plan = Plan::new(matrix, target, builder, &args.plan.options()?)?;
        let recorded = image.as_ref().map(|it| it.record.component_versions());
        config.require_components(&plan, &recorded.unwrap_or(plan.component_versions()))?;
        let hotfix = image.map(|image| Hotfix::between(&image.record, &plan));
        let hotfix = hotfix.transpose()?;
        let made = if args.bake {
            Provisioning::for_bake(&plan, &config, hotfix.as_ref())?
        } else {
            let token = node::token_of_host()?;
            let secret = node::client_secret_of_host(&config)?;
            Provisioning::new(&plan, &config, &token, secret.as_ref(), hotfix.as_ref())?
        };
        made.write(&args.out)?;
        if azure::settings_of(matrix, target)?.azure.fips_encryption {
            report::warning(
                &Problem::new(format!("a VM of `{}` cannot read its protected settings by default", target.name))
                    .help("create it with `additionalCapabilities.enableFips1403Encryption` set to true")
                    .help("the subscription needs the feature `Microsoft.Compute/OptInToFips1403Compliance`"),
            );
        }

        let [custom_data, settings] = [CUSTOM_DATA, PROTECTED_SETTINGS].map(|it| args.out.join(it));
        let changed = hotfix.iter().flat_map(|hotfix| &hotfix.changed);
        let changed: Vec<&str> = changed.map(|file| file.to.as_str()).collect();
        if !args.output.is_json() {
            changed
                .iter()
                .for_each(|path| report::note(format!("hotfix: {path}")));
            return report::data(format!("{}\n{}", custom_data.display(), settings.display()));
        }
        report::json(&json!({
            "custom_data": custom_data.to_string_lossy(),
            "custom_data_bytes": made.custom_data.len(),
            "protected_settings": settings.to_string_lossy(),
            "hotfix": hotfix.as_ref().map(|hotfix| {
                json!({ "image_version": hotfix.image_version, "changed": changed, "removed": hotfix.removed })
            }),
        }))
    })
}
