//! A build on Azure: checks through `az`, then one run of Packer that ends in a candidate.

mod base;
mod capture;
mod plugin;
mod preflight;
mod source;

use super::Builder;
use super::job::{Inputs, Job, Made, Options, SERIAL_LOG, Work};
use super::preflight::{Findings, Intent, Terms};
use super::requirements::{self, Lack};
use crate::azure::definition::Definition;
use crate::azure::site::Site;
use crate::azure::tags::Tags;
use crate::host::{cancel, retry};
use crate::image::record::{BaseUsed, Candidate};
use crate::packer::recipe::Recipe;
use crate::packer::render::render;
use crate::packer::run::{Invocation, Packer};
use crate::plan::{Capabilities, Plan};
use crate::report::{self, Problem};
use crate::workspace::settings::{DiskFormat, Platform};
use crate::workspace::target::Arch;
use anyhow::{Context, Result};
use capture::Capture;
use std::collections::BTreeMap;
use std::path::Path;

pub struct Azure;

impl Builder for Azure {
    fn capabilities(&self) -> &Capabilities {
        &Capabilities {
            name: "azure",
            about: "On Azure, into a Compute Gallery",
            makes_disk: false,
            has_gateway: false,
            has_own_kernel: true,
            takes_drives: false,
        }
    }

    fn require_suitable(&self, plan: &Plan) -> Result<(), Problem> {
        let refuse = |setting: &str, why: &str| {
            let help = "use a local builder, or give the rule `when = { builder = [\"qemu\", \"nspawn\"] }`";
            Err(plan.problem_with(setting, plan.cannot(why)).help(help))
        };
        if plan.is_container() {
            let problem = Problem::new(plan.cannot("a root has no kernel to boot"));
            return Err(problem.help("use `--builder nspawn`, as root"));
        }
        if plan.settings.platform != Platform::Azure {
            return refuse("platform", "a `generic` image does not boot there");
        }
        if !plan.settings.outputs.contains(&DiskFormat::Vhd) {
            return refuse("outputs", "it makes a gallery version, and no qcow2");
        }
        source::planned_base(plan).map(drop)
    }

    fn lacks(&self, _: Arch) -> Vec<Lack> {
        Vec::from_iter(requirements::program("az", "pipx install azure-cli"))
    }

    /// What can be known without asking Azure.
    fn check(&self, job: &Job, options: &Options) -> Result<()> {
        if options.offline {
            return Err(Problem::new("a build on Azure cannot be `--offline`").into());
        }
        Site::check(&options.site.apply(&job.plan.settings.azure)?)?;
        Tags::default().temporary()?;
        let plan = &job.plan;
        if plan.settings.outputs.contains(&DiskFormat::Qcow2) {
            let message = format!("on Azure, `{}` gets no qcow2", plan.target.name);
            report::warning(&plan.problem_with("outputs", message));
        }
        let mut lacks = self.lacks(plan.target.arch);
        // It encrypts them for WinRM.
        if plan.windows.is_some() && plan.steps.iter().any(|step| !step.secrets.is_empty()) {
            let remedy = "sudo apt-get install openssl";
            lacks.extend(requirements::program("openssl", remedy));
        }
        Ok(requirements::require_for(plan, lacks)?)
    }

    fn preflight(&self, intents: &[&Intent], terms: Terms<'_>) -> Findings {
        preflight::run(intents, terms)
    }

    fn render(&self, recipe: &Recipe<'_>, base: Option<&BaseUsed>, folder: &Path) -> Result<()> {
        let planned = source::planned_base(recipe.plan)?;
        let source = source::prepare(
            recipe,
            base.unwrap_or(&planned),
            &Default::default(),
            folder,
        )?;
        render(recipe, &source, folder)
    }

    fn prepare_base(&self, work: &Work<'_>) -> Result<Option<BaseUsed>> {
        let azure = work.options.site.apply(&work.job.plan.settings.azure)?;
        let site = work
            .journal
            .task("sign in to Azure", || Site::open(&azure))?;
        let pin = || base::pin(work, &site).map(Some);
        work.journal.task("find the base image", pin)
    }

    fn build(&self, work: &Work<'_>, inputs: &Inputs) -> Result<Made> {
        let (plan, journal) = (&work.job.plan, &work.journal);
        let azure = work.options.site.apply(&plan.settings.azure)?;
        let (site, folder) = (Site::open(&azure)?, work.staging.folder("run")?);
        let base = inputs.base.clone().context("no base was pinned")?;
        let demands = base::demands(plan, &base, &site)?;
        let recipe = Recipe::whole(plan, &inputs.files, &work.job.version);
        render(
            &recipe,
            &source::prepare(&recipe, &base, &demands, &folder)?,
            &folder,
        )?;
        let packer = Packer::find()?;
        let plugin = plugin::install(&packer, plan, &site, &demands, &folder, journal)?;

        let definition = Definition::of_candidates(&plan.settings.definition, &plan.target, &azure);
        let definition = definition.with_plan(demands.plan);
        journal.task("check the image definition", || {
            let examined = definition.examine(&site.gallery)?;
            examined.ensure(&site, &azure, &journal.progress)
        })?;
        let capture = Capture {
            invocation: Invocation {
                packer: &packer,
                recipe: &recipe,
                folder: &folder,
                secrets: &work.job.secrets,
                journal,
            },
            site: &site,
            azure: &azure,
            definition: &definition.name,
            serial_log: work.staging.path().join(SERIAL_LOG),
        };
        let id = with_retries(work, || capture.attempt())?;
        let location = site.location;
        Ok(Made {
            base,
            records: folder.join("records"),
            tools: BTreeMap::from([
                ("packer".to_owned(), packer.version.to_string()),
                ("packer-plugin-azure".to_owned(), plugin),
            ]),
            outputs: BTreeMap::new(),
            candidate: Some(Candidate { id, location }),
        })
    }
}

/// Triage decides, from the log of the last attempt alone, whether another is worth making.
fn with_retries<T>(work: &Work<'_>, attempt: impl Fn() -> Result<T>) -> Result<T> {
    let journal = &work.journal;
    let mut log_start = journal.path.metadata()?.len() as usize;
    let mut trace = journal.trace().clone();
    retry::run(cancel::requested, attempt, |_, failures| {
        let log = fs_err::read(&journal.path).ok()?;
        let diagnosis = work.options.signatures.diagnose(&log[log_start..]);
        let pause = diagnosis.policy()?.pause(failures, None)?;
        let signature = diagnosis.signature?;
        *journal.trace() = trace.clone();
        journal.warn(&format!("attempt {failures} failed with `{signature}`"));
        journal.say(format!("trying again in {} s", pause.as_secs()));
        log_start = journal.path.metadata().ok()?.len() as usize;
        trace = journal.trace().clone();
        Some(pause)
    })
}
