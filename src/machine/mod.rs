//! `vhd machine`: a node in systemd-nspawn on this host, replaced by swapping two sides.
//!
//! One link, `active`, says which side is to run, and moving it is the only commit. `settle.sh`
//! makes the host match it: after a command, at each boot, and when a command dies.

mod host_check;
mod host_state;
pub mod life;
mod order;
mod side;
mod source;
pub mod status;
mod store;

pub use order::Order;
pub use source::Root;

use crate::host::process::Program;

/// It runs even after Ctrl-C, since it is quick, and a way back needs it.
fn systemctl(purpose: &str, args: &[&str]) -> Program {
    Program::new(purpose, "systemctl", args).despite_cancel()
}
