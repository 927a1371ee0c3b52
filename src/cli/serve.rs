use super::arguments::PlanArgs;
use crate::azure::site::SiteArgs;
use crate::release::history::Source;
use crate::serve::{self, Settings, access};
use anyhow::Result;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Answer AgentBaker's HTTP routes: a node's bootstrap data, and the latest images
#[derive(clap::Args)]
#[command(
    after_help = "A bearer token is read from VHD_SERVE_TOKEN, or from --token-file.\n\nExample:\n  vhd serve --addr 127.0.0.1:8080 --from tags"
)]
pub struct Args {
    /// Serve only the distros of these names, SKUs, groups or globs of targets
    #[arg(value_name = "SELECTOR")]
    selectors: Vec<String>,

    /// Where to listen; port 0 takes a free one. Any address but loopback needs a token
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    addr: String,

    /// Where to look for the latest versions
    #[arg(long, value_enum, default_value = "gallery")]
    from: Source,

    /// The pause between two such looks
    #[arg(long, value_name = "SECONDS", default_value = "60")]
    refresh: NonZeroU32,

    /// A file with the bearer token that callers must send
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Listen beyond loopback even without a token
    #[arg(long)]
    allow_unauthenticated: bool,

    #[command(flatten)]
    plan: PlanArgs,

    #[command(flatten)]
    site: SiteArgs,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    let token = access::Token::read(args.token_file.as_deref())?;
    let settings = Settings {
        address: access::address(&args.addr, token.is_some() || args.allow_unauthenticated)?,
        token,
        source: args.from,
        site: &args.site,
        pause: Duration::from_secs(args.refresh.get().into()),
        options: args.plan.options()?,
    };
    super::with_matrix_of(directory, &args.plan.release, |matrix| {
        serve::run(matrix, matrix.select(&args.selectors)?, settings)
    })
}
