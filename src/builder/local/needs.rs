//! The programs and rights that local guests and bases need of this machine.

use super::qemu;
use crate::builder::requirements::{Lack, lack, program};
use crate::plan::Plan;
use crate::workspace::target::Arch;
use std::path::Path;

/// Programs with the Debian package of each.
type Programs = &'static [(&'static str, &'static str)];

const ANY_LOCAL: Programs = &[("ssh-keygen", "openssh-client"), ("sfdisk", "fdisk")];
const NSPAWN: Programs = &[
    ("systemd-nspawn", "systemd-container"),
    ("ip", "iproute2"),
    ("unshare", "util-linux"),
    ("setpriv", "util-linux"),
    ("resize2fs", "e2fsprogs"),
];
pub const QEMU_IMG: Programs = &[("qemu-img", "qemu-utils")];
pub const UMOCI: Programs = &[("umoci", "umoci")];
const BOOTSTRAP: Programs = &[
    ("mmdebstrap", "mmdebstrap"),
    ("mkfs.ext4", "e2fsprogs"),
    ("debugfs", "e2fsprogs"),
    ("mformat", "mtools"),
];
const BOOTSTRAP_WITHOUT_ROOT: Programs = &[("newuidmap", "uidmap"), ("fakeroot", "fakeroot")];

pub fn for_virtual_machine(arch: Arch) -> Vec<Lack> {
    let (system, firmware) = match arch {
        Arch::Amd64 => ("qemu-system-x86", "ovmf"),
        Arch::Arm64 => ("qemu-system-arm", "qemu-efi-aarch64"),
    };
    let mut lacks = packages(ANY_LOCAL);
    lacks.extend(program(qemu::binary(arch), &install(system)));
    if qemu::firmware(arch).is_none() {
        lacks.push(lack("UEFI firmware", &install(firmware)));
    }
    lacks
}

pub fn for_container(arch: Arch) -> Vec<Lack> {
    let mut lacks = [packages(ANY_LOCAL), packages(NSPAWN)].concat();
    if !qemu::is_native(arch) {
        lacks.push(lack(
            &format!("an {} processor", arch.as_str()),
            "use `--builder qemu`",
        ));
    } else if !is_root() {
        lacks.push(lack("root", "run it with sudo, or use `--builder qemu`"));
    } else if lacks.is_empty() && !can_isolate() {
        lacks.push(lack("loop devices and namespaces", "use `--builder qemu`"));
    }
    lacks
}

/// To boot a copy of one.
pub fn for_root(arch: Arch) -> Vec<Lack> {
    [for_container(arch), packages(UMOCI)].concat()
}

pub fn for_bootstrap() -> Vec<Lack> {
    let mut lacks = packages(BOOTSTRAP);
    if !is_root() {
        lacks.extend(packages(BOOTSTRAP_WITHOUT_ROOT));
    }
    if !Path::new("/usr/share/keyrings/debian-archive-keyring.gpg").exists() {
        lacks.push(lack(
            "Debian's archive keys",
            &install("debian-archive-keyring"),
        ));
    }
    lacks
}

pub fn for_base(plan: &Plan) -> Vec<Lack> {
    match plan.settings.local.image.source() {
        Some(_) => packages(QEMU_IMG),
        None => [for_bootstrap(), for_foreign_programs(plan.target.arch)].concat(),
    }
}

/// mmdebstrap runs the new system's own programs.
fn for_foreign_programs(arch: Arch) -> Vec<Lack> {
    if qemu::is_native(arch) {
        return Vec::new();
    }
    let handler = qemu::binary(arch).replace("-system", "");
    let mut lacks = packages(&[("arch-test", "arch-test")]);
    if !Path::new("/proc/sys/fs/binfmt_misc").join(handler).exists() {
        let what = format!("a way to run {} programs", arch.as_str());
        lacks.push(lack(&what, &install("qemu-user-static binfmt-support")));
    }
    lacks
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Root in an ordinary container has neither.
fn can_isolate() -> bool {
    #[cfg(target_os = "linux")]
    return fs_err::File::open("/dev/loop-control").is_ok()
        && super::namespace::Namespace::new().is_ok();
    #[cfg(not(target_os = "linux"))]
    false
}

pub fn packages(programs: Programs) -> Vec<Lack> {
    programs
        .iter()
        .filter_map(|(name, package)| program(name, &install(package)))
        .collect()
}

fn install(package: &str) -> String {
    format!("sudo apt-get install {package}")
}
