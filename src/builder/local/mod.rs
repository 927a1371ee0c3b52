//! The builders that make a disk on this machine. They differ only in how they boot it.

mod base;
mod bootstrap;
mod cloud_image;
mod fitness;
mod gateway;
pub mod guest;
pub mod inspect;
pub mod layers;
mod leaks;
pub mod login;
mod monitor;
#[cfg(target_os = "linux")]
mod namespace;
pub mod needs;
#[cfg(target_os = "linux")]
mod nspawn;
mod outputs;
pub(super) mod qemu;
pub mod root;
mod run;
mod ssh_relay;
pub mod store;

use super::job::{Inputs, Job, Made, Options, Work};
use super::requirements::{self, Lack};
use super::{Builder, cache};
use crate::fetch::Fetcher;
use crate::host::space::FileSystem;
use crate::image::oci::Layout;
use crate::image::record::BaseUsed;
use crate::packer::recipe::Recipe;
use crate::packer::render::{Source, render};
use crate::packer::run::Invocation;
use crate::plan::{Capabilities, Plan};
use crate::report::Problem;
use crate::workspace::declarations::Kind;
use crate::workspace::manifest::Family;
use crate::workspace::settings::DiskFormat;
use crate::workspace::target::{Arch, Target};
use anyhow::Result;
use guest::Guest;
use std::path::Path;

/// The guest's disk, in the folder of a run.
pub const DISK: &str = "disk.img";
pub const RUN_FOLDER: &str = "run";

pub struct Local {
    capabilities: Capabilities,
    /// Packer's name for its source, which needs a plugin if `plugin` gives its versions.
    source: &'static str,
    plugin: Option<&'static str>,
    lacks_to_boot: fn(Arch) -> Vec<Lack>,
    /// Runs Packer on the disk, and leaves that powered off.
    run: fn(&Invocation<'_>, &BaseUsed, &Fetcher) -> Result<()>,
    boot_copy: fn(&Path, &Target) -> Result<Guest>,
}

pub static QEMU: Local = Local {
    capabilities: Capabilities {
        name: "qemu",
        about: "On this machine, without root, with the image's own kernel",
        makes_disk: true,
        has_gateway: true,
        has_own_kernel: true,
        takes_drives: true,
    },
    source: "qemu",
    plugin: Some("~> 1.0"),
    lacks_to_boot: needs::for_virtual_machine,
    run: qemu::build,
    boot_copy: |disk, target| Guest::start(disk, target, None, None)?.finish(),
};

pub static NSPAWN: Local = Local {
    capabilities: Capabilities {
        name: "nspawn",
        about: "On this machine, as root, at native speed",
        makes_disk: true,
        has_gateway: true,
        has_own_kernel: false,
        takes_drives: false,
    },
    source: "null",
    plugin: None,
    lacks_to_boot: needs::for_container,
    run: cfg_select! {
        target_os = "linux" => { |invocation, _, fetcher| nspawn::build(invocation, fetcher) }
        _ => { |_, _, _| anyhow::bail!("a container needs Linux") }
    },
    boot_copy: cfg_select! {
        target_os = "linux" => { |disk, _| Guest::boot_container(disk) }
        _ => { |_, _| anyhow::bail!("a container needs Linux") }
    },
};

impl Builder for Local {
    fn capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn require_suitable(&self, plan: &Plan) -> Result<(), Problem> {
        let refuse = |why: &str, help: &str| Err(Problem::new(plan.cannot(why)).help(help));
        let (local, target) = (&plan.settings.local, &plan.target);
        let has_image = local.image.source().is_some();
        if target.family == Family::Windows {
            return refuse("Windows is built only on Azure", "use `--builder azure`");
        }
        if !has_image && local.bootstrap.suite.is_none() {
            let help = "in a `[[set]]`, give it a cloud image as `local.image`, or a release of Debian as \
                        `local.bootstrap`; or use `--builder azure`";
            let problem = Problem::new(format!(
                "`{}` cannot be built on this machine: it has no local base",
                target.name
            ));
            return Err(problem.help(help));
        }
        if plan.is_container() && self.capabilities.has_own_kernel {
            return refuse(
                "a root has no kernel to boot",
                "use `--builder nspawn`, as root",
            );
        }
        let mut declared = plan.declared.iter();
        if let Some(argument) = declared.find(|it| it.what.kind == Kind::KernelArgument)
            && has_image
            && !self.capabilities.has_own_kernel
        {
            let why = "a cloud image's GRUB takes kernel arguments only under its own kernel";
            return refuse(why, "use `--builder qemu`").map_err(|it| it.at(&argument.origin));
        }
        if base::has_ignition(plan) && !self.capabilities.has_own_kernel {
            let why = "Ignition runs only when the image boots its own kernel";
            return refuse(why, "use `--builder qemu`");
        }
        match plan.steps.iter().find(|step| step.needs_kernel) {
            Some(step) if !self.capabilities.has_own_kernel => {
                let why = format!("step `{}` needs the image's own kernel", step.name);
                refuse(&why, "use `--builder qemu`").map_err(|problem| problem.at(&step.origin))
            }
            _ => Ok(()),
        }
    }

    fn lacks(&self, arch: Arch) -> Vec<Lack> {
        if !cfg!(target_os = "linux") {
            return vec![requirements::lack("Linux", "use `--builder azure`")];
        }
        let for_plugin = self.plugin.map(|_| needs::packages(needs::QEMU_IMG));
        [for_plugin.unwrap_or_default(), (self.lacks_to_boot)(arch)].concat()
    }

    fn check(&self, job: &Job, options: &Options) -> Result<()> {
        if job.parent.is_none() {
            cache::default_limit()?;
            base::check(&job.plan, &options.root)?;
        }
        Ok(requirements::require_for(
            &job.plan,
            self.lacks_for(&job.plan),
        )?)
    }

    fn render(&self, recipe: &Recipe<'_>, _: Option<&BaseUsed>, folder: &Path) -> Result<()> {
        let source = Source {
            kind: self.source,
            plugin: self.plugin.map(|wanted| (self.source, wanted.to_owned())),
            values: serde_json::json!({ "memory_mb": recipe.plan.settings.local.memory_mb }),
        };
        render(recipe, &source, folder)
    }

    /// Which base a build descends from is settled by the layer that it starts from.
    fn prepare_base(&self, work: &Work<'_>) -> Result<Option<BaseUsed>> {
        run::prepare_base(work).map(|()| None)
    }

    fn build(&self, work: &Work<'_>, inputs: &Inputs) -> Result<Made> {
        run::build(self, work, inputs)
    }
}

impl Local {
    fn lacks_for(&self, plan: &Plan) -> Vec<Lack> {
        let mut lacks = self.lacks(plan.target.arch);
        let mut more = needs::for_base(plan);
        if plan.settings.outputs.contains(&DiskFormat::Qcow2) {
            more.extend(needs::packages(needs::QEMU_IMG));
        }
        if plan.is_container() {
            more.extend(needs::packages(needs::UMOCI));
        }
        for lack in more {
            if !lacks.contains(&lack) {
                lacks.push(lack);
            }
        }
        lacks
    }
}

/// For a guest whose disk is in `folder`.
fn lost_writes(folder: &Path) -> String {
    let host = FileSystem::of(folder).map(|found| format!("; {found} now"));
    let host = host.unwrap_or_default();
    format!("not all that the guest wrote has reached its disk{host}")
}

/// The plan for the fastest local builder that suits the target and works here. Failing that,
/// the one whose refusal says the most.
pub fn fastest(plan_for: impl Fn(&'static Capabilities) -> Result<Plan>) -> Result<Plan> {
    let plan = plan_for(&NSPAWN.capabilities)?;
    let works = || requirements::packer().is_none() && NSPAWN.lacks_for(&plan).is_empty();
    match plan.is_container() || (NSPAWN.require_suitable(&plan).is_ok() && works()) {
        true => Ok(plan),
        false => plan_for(&QEMU.capabilities),
    }
}

pub fn boot_container(disk: &Path, target: &Target) -> Result<Guest> {
    (NSPAWN.boot_copy)(disk, target)
}

/// A throw-away copy of `disk`, booted as the `wanted` builder would, or else the fastest way.
pub fn boot_copy(disk: &Path, target: &Target, wanted: Option<&Capabilities>) -> Result<Guest> {
    // A container has no initramfs to mount a `/usr` of its own.
    let lacks_usr = || {
        let root = crate::image::disk::open_root(disk);
        root.is_ok_and(|root| !root.exists("/usr/bin").unwrap_or_default())
    };
    let (local, purpose) = match wanted {
        Some(wanted) if !wanted.makes_disk => {
            let problem = Problem::new("a shell runs on this machine");
            return Err(problem.help("use `nspawn` or `qemu`").into());
        }
        Some(wanted) if wanted.has_own_kernel && Layout::is_one(disk) => {
            return Err(Problem::new("a root has no kernel to boot")
                .help("use `nspawn`")
                .into());
        }
        _ if Layout::is_one(disk) => {
            requirements::require("a root", &needs::for_root(target.arch))?;
            (&NSPAWN, "a container")
        }
        Some(wanted) if !wanted.has_own_kernel => (&NSPAWN, "a container"),
        None if needs::for_container(target.arch).is_empty() && !lacks_usr() => {
            (&NSPAWN, "a container")
        }
        _ => (&QEMU, "a virtual machine"),
    };
    requirements::require(purpose, &(local.lacks_to_boot)(target.arch))?;
    (local.boot_copy)(disk, target)
}
