//! Whether this host can run a machine. It names all that is missing at once, and changes nothing.

use super::order::Order;
use super::side::{self, Side};
use crate::builder::requirements::{self, Lack, lack, program};
use crate::host::process::Program;
use crate::host::space::FileSystem;
use anyhow::Result;
use indicatif::HumanBytes;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

const PURPOSE: &str = "`vhd machine`";
/// With the Debian package of each.
const PROGRAMS: [(&str, &str); 5] = [
    ("systemd-nspawn", "systemd-container"),
    ("umoci", "umoci"),
    ("modprobe", "kmod"),
    ("flock", "util-linux"),
    ("chroot", "coreutils"),
];

/// What each of its commands needs.
pub fn require_systemd() -> Result<()> {
    let mut lacks = Vec::new();
    if !Path::new("/run/systemd/system").is_dir() {
        lacks.push(lack(
            "systemd",
            "run it on the node's host, which must have booted with systemd",
        ));
    }
    if !rustix::process::geteuid().is_root() {
        lacks.push(lack("root", "run it with sudo"));
    }
    Ok(requirements::require(PURPOSE, &lacks)?)
}

/// `has_node` if the other side is running, and holds the ports.
pub fn require_room_for(side: &Side, order: &Order, has_node: bool) -> Result<()> {
    let install = |(name, package)| program(name, &format!("install the package {package}"));
    let mut lacks = Vec::from_iter(PROGRAMS.into_iter().filter_map(install));
    if !Path::new("/sys/fs/cgroup/cgroup.controllers").exists() {
        lacks.push(lack(
            "cgroup v2",
            "boot with `systemd.unified_cgroup_hierarchy=1`",
        ));
    }
    if !Path::new("/run/dbus/system_bus_socket").exists() {
        lacks.push(lack("D-Bus", "install the package dbus, and start it"));
    }
    for module in &side.label.modules {
        let asked = Program::new("find a module", "modprobe", ["--dry-run", "--", module]);
        if asked.output().is_ok_and(|said| !said.status.success()) {
            lacks.push(lack(
                &format!("the module {module}"),
                "install the modules of the running kernel",
            ));
        }
    }
    lacks.extend(swap(order)?);
    let needed = side.label.bytes + side.label.bytes / 2;
    if let Some(found) = FileSystem::of(Path::new(side::ROOTS)).filter(|it| it.free < needed) {
        let what = format!("{} in {}", HumanBytes(needed), side::ROOTS);
        lacks.push(lack(&what, &format!("{found}; make room there")));
    }
    let names = if has_node {
        &[&*side.name][..]
    } else {
        &side::NAMES
    };
    let places = names.iter().flat_map(|name| side::places(name));
    for place in places.filter(|place| place.symlink_metadata().is_ok()) {
        let remedy = format!(
            "`{}` is not of its making; remove that machine",
            place.display()
        );
        lacks.push(lack("a free name", &remedy));
    }
    for &port in side.label.machine.ports.iter().filter(|_| !has_node) {
        if TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err() {
            let remedy = "stop what listens there, such as a kubelet of the host's own";
            lacks.push(lack(&format!("a free port {port}"), remedy));
        }
    }
    Ok(requirements::require(PURPOSE, &lacks)?)
}

/// A machine cannot turn its host's off.
fn swap(order: &Order) -> Result<Option<Lack>> {
    let node = &order.config.node;
    let is_allowed = node.kubelet.get("failSwapOn").is_some_and(|it| it == false)
        || node
            .kubelet_flags
            .iter()
            .any(|flag| flag.0 == "--fail-swap-on=false");
    let swaps = Path::new("/proc/swaps");
    let is_on = swaps.exists() && fs_err::read_to_string(swaps)?.lines().count() > 1;
    let remedy = "run `swapoff --all` and take it out of /etc/fstab, or set `failSwapOn = false` in `node.kubelet`";
    Ok((is_on && !is_allowed).then(|| lack("swap that is off", remedy)))
}
