//! Where a local build runs: its base, its cache of layers, and its guest.

pub mod base;
mod gateway;
pub mod guest;
pub mod login;
#[cfg(target_os = "linux")]
mod namespace;
#[cfg(target_os = "linux")]
mod nspawn;
pub mod qemu;
pub mod requirements;
mod ssh_relay;
pub mod store;

use crate::fetch::Fetcher;
use crate::image::record::BaseUsed;
use crate::packer::run::Invocation;
use crate::plan::Builder;
use anyhow::{Result, bail};

/// The guest's disk, in the folder of a run.
pub const DISK: &str = "disk.img";

/// Runs Packer on the disk, and leaves that powered off.
pub fn run_locally(invocation: &Invocation<'_>, base: &BaseUsed, fetcher: &Fetcher) -> Result<()> {
    match invocation.recipe.plan.builder {
        Builder::Qemu => qemu::build(invocation, base, fetcher),
        #[cfg(target_os = "linux")]
        Builder::Nspawn => nspawn::build(invocation, fetcher),
        other => bail!("`{other}` does not run on this machine"),
    }
}
