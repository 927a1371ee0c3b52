use super::arguments::{Format, PlanArgs};
use crate::host;
use crate::host::files::{self, Staging};
use crate::image::locate;
use crate::node::config::NodeConfig;
use crate::node::fields::Token;
use crate::node::hotfix::Hotfix;
use crate::node::{Provisioning, TOKEN_VARIABLE};
use crate::plan::{Builder, Plan};
use crate::report::{self, Problem};
use anyhow::Result;
use fs_err::os::unix::fs::OpenOptionsExt;
use serde_json::json;
use std::io::Write;
use std::path::{Path, PathBuf};

const CUSTOM_DATA: &str = "custom-data";
const PROTECTED_SETTINGS: &str = "protected-settings.json";

/// Write the custom data and the extension's command that make a node of an image
#[derive(clap::Args)]
#[command(
    after_help = "The bootstrap token is read from BOOTSTRAP_TOKEN.\n\nExample:\n  vhd node ubuntu-24.04-gen2 pool.toml --out pool"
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

    #[command(flatten)]
    plan: PlanArgs,

    /// How to print the result
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    super::with_matrix(directory, |matrix| {
        let config = NodeConfig::read(&args.config)?;
        let image = args
            .hotfix
            .as_deref()
            .map(locate::build)
            .transpose()?
            .map(|(_, record)| record);
        let builder = image.as_ref().map_or(Builder::Azure, |image| image.builder);
        let plan = Plan::new(
            matrix,
            &matrix.select_one(&args.target)?.target,
            builder,
            &args.plan.options()?,
        )?;
        let hotfix = image
            .map(|image| Hotfix::between(&image, &plan))
            .transpose()?;
        let made = Provisioning::new(&plan, &config, &token()?, hotfix.as_ref())?;
        write(&made, &args.out)?;

        let (custom_data, settings) = (
            args.out.join(CUSTOM_DATA),
            args.out.join(PROTECTED_SETTINGS),
        );
        let changed = hotfix.iter().flat_map(|hotfix| &hotfix.changed);
        let changed: Vec<&str> = changed.map(|file| file.to.as_str()).collect();
        if args.format == Format::Text {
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

fn token() -> Result<Token, Problem> {
    let help = "`kubeadm token create` makes one; in a pipeline, map it under `env:`";
    let text = host::variable(TOKEN_VARIABLE)
        .ok_or_else(|| Problem::new(format!("`{TOKEN_VARIABLE}` is not set")).help(help))?;
    Token::try_from(text.trim().to_owned())
        .map_err(|expected| Problem::new(format!("`{TOKEN_VARIABLE}`: {expected}")).help(help))
}

/// The two files belong together, so the folder is replaced whole.
fn write(made: &Provisioning, out: &Path) -> Result<()> {
    let mut entries = out.read_dir().into_iter().flatten().flatten();
    if out.is_file()
        || entries.any(|entry| {
            entry.file_name() != CUSTOM_DATA && entry.file_name() != PROTECTED_SETTINGS
        })
    {
        let message = format!(
            "`{}` holds something other than a node's data",
            out.display()
        );
        return Err(Problem::new(message).help("choose another `--out`").into());
    }
    let out = fs_err::canonicalize(out).unwrap_or_else(|_| out.to_owned());
    let staging = Staging::beside(&out)?;
    let staged = staging.folder("node")?;
    fs_err::write(staged.join(CUSTOM_DATA), &made.custom_data)?;
    let mut settings = fs_err::File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(staged.join(PROTECTED_SETTINGS))?;
    writeln!(settings, "{}", json!({ "commandToExecute": made.command }))?;
    files::replace_folder(&staged, &out)
}
