use super::arguments::{PlanArgs, builder_flag};
use super::like::LikeArgs;
use crate::build::FailedBuild;
use crate::build::debug::Request;
use crate::builder::local::guest::Guest;
use crate::builder::{self, local};
use crate::host::cancel;
use crate::image::artifact::Artifact;
use crate::plan::matrix::Matrix;
use crate::plan::{Capabilities, Plan};
use crate::report::{self, Problem};
use crate::workspace::target::Target;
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

    /// Open the disk of this target's last failed build, with the failed step's variables
    #[arg(long, value_name = "TARGET")]
    failed: Option<String>,

    /// Run the failed step again, as the workspace has it now; exit with 1 if it fails
    #[arg(long, conflicts_with_all = ["image", "command"])]
    rerun: bool,

    /// Give the failed step its secrets, from this machine's variables
    #[arg(long, conflicts_with = "image")]
    secrets: bool,

    /// `nspawn` or `qemu`; by default the fastest that works on this machine
    #[arg(long, value_parser = builder_flag())]
    builder: Option<&'static Capabilities>,

    #[command(flatten)]
    like: LikeArgs,

    #[command(flatten)]
    plan: PlanArgs,

    /// Run this instead of a shell; exit with 1 if it fails
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn run(args: &Args, directory: &Path) -> Result<()> {
    if let Some(selector) = &args.failed {
        return super::with_matrix_of(directory, &args.plan.release, |matrix| {
            let failed = FailedBuild::find(&matrix.select_one(selector)?.target.name)?;
            args.open_failed(matrix, &failed)
        });
    }
    let artifact = Artifact::find(args.image.as_deref().unwrap_or(directory))?;
    args.open_disk(artifact.disk()?, &artifact.record.image)
}

impl Args {
    fn open_failed(&self, matrix: &Matrix<'_>, failed: &FailedBuild) -> Result<()> {
        let without_step = |why: anyhow::Error| {
            if self.rerun || self.secrets {
                return Err(why);
            }
            let disk = failed.disk()?;
            report::note(format!("the shell has no step's variables: {why:#}"));
            self.open_disk(disk, &failed.target)
        };
        let Some(point) = &failed.point else {
            return without_step(Problem::new("that build did not fail in a step").into());
        };
        let builder = builder::named(&point.builder)?.capabilities();
        let options = self.like.apply(self.plan.options()?)?;
        let plan = match Plan::new(matrix, &failed.target, builder, &options) {
            Ok(plan) => plan,
            Err(why) => return without_step(why),
        };
        let request = Request {
            failed,
            point,
            plan: &plan,
            root: &matrix.workspace.root,
            builder: self.builder,
            with_secrets: self.secrets,
        };
        match request.step() {
            Err(why) => return without_step(why.into()),
            Ok(step) if self.rerun && !self.secrets && !step.secrets.is_empty() => {
                let problem = Problem::new(format!("step `{}` takes secrets", step.name));
                return Err(problem.at(&step.origin).help("add `--secrets`").into());
            }
            Ok(_) => cancel::watch()?,
        }
        let session = request.open()?;
        if self.rerun {
            return session.rerun();
        }
        if self.command.is_empty() {
            let step = &point.step;
            report::note(format!(
                "this shell has the variables of step `{step}`; `rerun` runs $VHD_STEP_SCRIPT again"
            ));
        }
        let result = self.enter(&session.guest, &session.prefix(), &session.prefix());
        session.refusals().iter().for_each(report::note);
        result
    }

    fn open_disk(&self, disk: &Path, target: &Target) -> Result<()> {
        cancel::watch()?;
        report::note(format!("booting a copy of {}", disk.display()));
        let guest = local::boot_copy(disk, target, self.builder)?;
        self.enter(&guest, "sudo --login", "sudo --")
    }

    fn enter(&self, guest: &Guest, shell: &str, before_command: &str) -> Result<()> {
        let words = shlex::try_join(self.command.iter().map(String::as_str))?;
        let (terminal, command) = match self.command.is_empty() {
            true if std::io::stdin().is_terminal() => ("-t", shell.to_owned()),
            true => ("-T", shell.to_owned()),
            false => ("-T", format!("{before_command} {words}")),
        };
        let status = guest
            .ssh("open a shell", &[terminal], &command)
            .interact()?;
        ensure!(
            status.success() || self.command.is_empty(),
            "the command failed ({status})"
        );
        Ok(())
    }
}
