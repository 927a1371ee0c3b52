//! What each builder needs from this machine, and which is the fastest that has it.

use super::qemu;
use crate::host::process;
use crate::plan::target::Arch;
use crate::plan::{Builder, Plan};
use crate::report::Problem;
use serde::Serialize;

const INSTALL_PACKER: &str = "micromamba install -c conda-forge packer=1.9.5";
const INSTALL_AZ: &str = "pipx install azure-cli";

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Lack {
    pub what: String,
    /// A command, where one helps.
    pub remedy: String,
}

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
const QEMU_IMG: Programs = &[("qemu-img", "qemu-utils")];
const BOOTSTRAP: Programs = &[
    ("mmdebstrap", "mmdebstrap"),
    ("mkfs.ext4", "e2fsprogs"),
    ("debugfs", "e2fsprogs"),
    ("mformat", "mtools"),
];
const BOOTSTRAP_WITHOUT_ROOT: Programs = &[("newuidmap", "uidmap"), ("fakeroot", "fakeroot")];

pub fn for_builder(builder: Builder, arch: Arch) -> Vec<Lack> {
    let mut lacks = Vec::from_iter(program("packer", INSTALL_PACKER));
    match builder {
        Builder::Azure => lacks.extend(program("az", INSTALL_AZ)),
        _ if !cfg!(target_os = "linux") => return vec![lack("Linux", "use `--builder azure`")],
        Builder::Qemu => lacks.extend([packages(QEMU_IMG), for_virtual_machine(arch)].concat()),
        Builder::Nspawn => lacks.extend(for_container(arch)),
    }
    lacks
}

/// Packer is installed, yet too old or broken.
pub fn unusable_packer(error: &anyhow::Error) -> Option<Lack> {
    process::find("packer").map(|_| lack(&format!("another Packer ({error})"), INSTALL_PACKER))
}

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

pub fn for_bootstrap() -> Vec<Lack> {
    let mut lacks = packages(BOOTSTRAP);
    if !is_root() {
        lacks.extend(packages(BOOTSTRAP_WITHOUT_ROOT));
    }
    if !std::path::Path::new("/usr/share/keyrings/debian-archive-keyring.gpg").exists() {
        lacks.push(lack(
            "Debian's archive keys",
            &install("debian-archive-keyring"),
        ));
    }
    lacks
}

pub fn for_plan(plan: &Plan) -> Vec<Lack> {
    let mut lacks = for_builder(plan.builder, plan.target.arch);
    if plan.builder.is_local() {
        let for_base = if plan.settings.local.image.source().is_some() {
            packages(QEMU_IMG)
        } else {
            for_bootstrap()
        };
        let new: Vec<Lack> = for_base
            .into_iter()
            .filter(|lack| !lacks.contains(lack))
            .collect();
        lacks.extend(new);
    }
    lacks
}

/// Names everything that is missing at once.
pub fn require(purpose: &str, lacks: &[Lack]) -> Result<(), Problem> {
    if lacks.is_empty() {
        return Ok(());
    }
    let mut problem = Problem::new(format!("this machine lacks what {purpose} needs"));
    problem.help = lacks
        .iter()
        .map(|lack| format!("{}: {}", lack.what, lack.remedy))
        .collect();
    Err(problem)
}

/// The plan for the fastest local builder that suits the target and works here. Failing that,
/// the one for `qemu`, whose refusal says the most.
pub fn fastest(plan_for: impl Fn(Builder) -> anyhow::Result<Plan>) -> anyhow::Result<Plan> {
    let plan = plan_for(Builder::Nspawn)?;
    if plan.require_suitable_builder().is_ok() && for_plan(&plan).is_empty() {
        return Ok(plan);
    }
    plan_for(Builder::Qemu)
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

fn packages(programs: Programs) -> Vec<Lack> {
    programs
        .iter()
        .filter_map(|(name, package)| program(name, &install(package)))
        .collect()
}

pub fn program(name: &str, remedy: &str) -> Option<Lack> {
    process::find(name).is_none().then(|| lack(name, remedy))
}

fn install(package: &str) -> String {
    format!("sudo apt-get install {package}")
}

fn lack(what: &str, remedy: &str) -> Lack {
    Lack {
        what: what.to_owned(),
        remedy: remedy.to_owned(),
    }
}
