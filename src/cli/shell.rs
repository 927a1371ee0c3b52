use crate::build::FailedBuild;
use crate::builder::guest::Guest;
use crate::builder::requirements;
use crate::host::cancel;
use crate::image::record::Record;
use crate::plan::Builder;
use crate::plan::target::Target;
use crate::report::{self, Problem};
use anyhow::{Result, ensure};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

/// Open a root shell in a throw-away copy of a built image, or of a failed build
#[derive(clap::Args)]
#[command(after_help = "Example:\n  vhd shell --failed debian-12-gen2")]
pub struct Args {
    /// A VHD, or the output folder that holds it
    #[arg(required_unless_present = "failed", conflicts_with = "failed")]
    image: Option<PathBuf>,

    /// Open the disk of this target's last failed build
    #[arg(long, value_name = "TARGET")]
    failed: Option<String>,

    /// `nspawn` or `qemu`; by default the fastest that works on this machine
    #[arg(long, value_enum)]
    builder: Option<Builder>,

    /// Run this instead of a shell; exit with 1 if it fails
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    let (disk, target) = match (&args.failed, &args.image) {
        (Some(selector), _) => {
            let workspace = crate::workspace::Workspace::find(directory)?;
            let matrix = crate::plan::matrix::Matrix::new(&workspace)?;
            let failed = FailedBuild::find(&matrix.select_one(selector)?.target.name)?;
            (failed.disk, failed.target)
        }
        (None, image) => built_image(image.as_deref().unwrap_or(directory))?,
    };
    cancel::watch()?;
    report::note(format!("booting a copy of {}", disk.display()));
    let guest = boot(&disk, &target, args.builder)?;
    let terminal = if args.command.is_empty() && std::io::stdin().is_terminal() {
        "-t"
    } else {
        "-T"
    };
    let command = match args.command.as_slice() {
        [] => "sudo --login".to_owned(),
        words => format!(
            "sudo -- {}",
            shlex::try_join(words.iter().map(String::as_str))?
        ),
    };
    let status = guest
        .ssh("open a shell", &[terminal], &command)
        .interact()?;
    ensure!(
        status.success() || args.command.is_empty(),
        "the command failed ({status})"
    );
    Ok(())
}

fn built_image(path: &Path) -> Result<(PathBuf, Target)> {
    let record = match path.is_dir() {
        true => Record::read(&path.join(crate::image::record::FILE_NAME))?,
        false => Record::beside(path)?,
    };
    let disk = if path.is_dir() {
        path.join(format!("{}.vhd", record.target))
    } else {
        path.to_owned()
    };
    crate::image::vhd::disk_size(&disk)?;
    Ok((disk, record.image))
}

fn boot(disk: &Path, target: &Target, builder: Option<Builder>) -> Result<Guest> {
    if builder == Some(Builder::Azure) {
        return Err(Problem::new("a shell runs on this machine")
            .help("use `nspawn` or `qemu`")
            .into());
    }
    let for_container = requirements::for_container(target.arch);
    if builder.map_or(for_container.is_empty(), |builder| {
        builder == Builder::Nspawn
    }) {
        requirements::require("a container", &for_container)?;
        #[cfg(target_os = "linux")]
        return Guest::boot_container(disk);
    }
    requirements::require(
        "a virtual machine",
        &requirements::for_virtual_machine(target.arch),
    )?;
    Guest::boot(disk, target, |_| {})
}
