use super::arguments::Output;
use crate::host::cancel;
use crate::machine::status::{self, Status};
use crate::machine::{Order, Root, life};
use crate::node::config::NodeConfig;
use crate::plan::network::Network;
use crate::report::{self, progress::Progress};
use crate::workspace::Workspace;
use anyhow::{Result, ensure};
use serde_json::json;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

/// Run a root as a node on this host, inside systemd-nspawn
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  vhd machine start registry.example.com/node:202601.05.0 pool.toml"
)]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Check the host, start the root as `kube1`, and join it with the token in BOOTSTRAP_TOKEN
    Start(OrderArgs),
    /// Replace the machine, as the same node; the old one comes back unless the new one is healthy in time
    Upgrade {
        #[command(flatten)]
        order: OrderArgs,

        /// Replace even a healthy machine that has this image and config
        #[arg(long)]
        force: bool,
    },
    /// Show the machine; exit with 1 unless it is healthy, and has the image and config that are given
    Status {
        /// The root that it should run
        #[arg(long, value_name = "ROOT")]
        image: Option<String>,

        /// The node config that it should have
        #[arg(long, value_name = "FILE")]
        node_config: Option<PathBuf>,
    },
    /// Stop the machine, and remove all that was added to the host for it
    Reset,
}

#[derive(clap::Args)]
struct OrderArgs {
    /// A build's folder, `oci-layout:///FOLDER[:TAG]`, or an image in a registry
    root: String,

    /// The node config
    #[arg(value_name = "NODE_CONFIG")]
    config: PathBuf,

    /// How long the new machine may take to boot and become healthy; by default the config's `timeout_minutes`
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<NonZeroU32>,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    let open = |given: &str| {
        let network = Network::of(&Workspace::find(directory)?)?;
        Root::open(given, &network, &Progress::new("machine"))
    };
    // Mistakes in the arguments show on any machine.
    let read = |args: &OrderArgs| -> Result<Order> {
        let config = NodeConfig::read(&args.config)?;
        let order = Order::new(open(&args.root)?, config, args.timeout.map(u32::from))?;
        status::require_systemd()?;
        cancel::watch()?;
        Ok(order)
    };
    let status =
        match &args.command {
            Command::Start(order) => life::start(&read(order)?)?,
            Command::Upgrade { order, force } => life::upgrade(&read(order)?, *force)?,
            Command::Status { image, node_config } => {
                let config = node_config.as_deref().map(NodeConfig::read).transpose()?;
                let root = image.as_deref().map(open).transpose()?;
                status::require_systemd()?;
                Status::of_host(root.as_ref(), config.as_ref())?
            }
            Command::Reset => {
                status::require_systemd()?;
                let removed = life::reset()?;
                return args.output.print(&json!({ "removed": removed }), || match removed {
                true => "the machine is removed; its Node stays in the cluster until you delete it",
                false => "this host has no machine",
            });
            }
        };
    args.output.print(&status, || text(&status))?;
    ensure!(status.healthy, "this host has no healthy node");
    ensure!(
        status.drift.is_empty(),
        "the machine has drifted; `vhd machine upgrade` replaces it"
    );
    Ok(())
}

fn text(status: &Status) -> String {
    const LONGEST_VALUE: usize = 40;
    let health = status.message.clone().unwrap_or("healthy".to_owned());
    let down = status.down_seconds.map(|it| format!("{it:.1} s"));
    let mut lines = Vec::new();
    for (name, value) in [
        ("node", &status.node),
        ("side", &status.side),
        ("image", &status.image),
        ("version", &status.image_version),
        ("digest", &status.digest),
        ("state", &Some(health)),
        ("down for", &down),
    ] {
        lines.extend(value.iter().map(|value| format!("{name:<10}{value}")));
    }
    let short = |value: &Option<String>| match value.as_deref().unwrap_or("-") {
        long if long.len() > LONGEST_VALUE => format!("{long:.LONGEST_VALUE$}..."),
        value => value.to_owned(),
    };
    let rows = status.drift.iter().map(|it| {
        vec![
            it.kind.clone(),
            it.name.clone(),
            short(&it.from),
            short(&it.to),
        ]
    });
    if !status.drift.is_empty() {
        lines.push(format!(
            "\n{}",
            report::table(&["DRIFT", "NAME", "HAS", "WANTED"], rows)
        ));
    }
    lines.join("\n")
}
