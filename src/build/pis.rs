//! Pre-provisioning: a second build, on top of a finished image.

use super::{Task, secrets};
use crate::builder::job::{Job, Options};
use crate::builder::preflight::{Intent, Start};
use crate::host::random_hex;
use crate::image::artifact::{self, Artifact};
use crate::image::version::ImageVersion;
use crate::node::config::NodeConfig;
use crate::packer::secrets::Secrets;
use crate::plan::matrix::Matrix;
use crate::plan::provisioner::Provisioner;
use crate::plan::{self, Plan, bake};
use crate::report::Problem;
use anyhow::Result;

pub struct Bake {
    /// Without its parent, which may not exist yet.
    job: Job,
    config: NodeConfig,
    parent: Parent,
}

pub enum Parent {
    /// Built first, unless it is up to date.
    Job(Box<Job>),
    Built(Box<Artifact>),
}

impl Parent {
    /// Refuses an image that the builder of `plan` cannot bake as the version that was `asked` for.
    pub fn built(
        matrix: &Matrix<'_>,
        image: Artifact,
        plan: &Plan,
        asked: Option<ImageVersion>,
    ) -> Result<Self> {
        let (record, target) = (&image.record, &plan.target.name);
        if let Some(asked) = asked.filter(|asked| asked.as_str() != record.image_version) {
            let own = &record.image_version;
            let message =
                format!("a bake keeps its parent's version, {own}, and cannot be {asked}");
            let help = "leave out `--image-version` and `IMAGE_VERSION`";
            return Err(Problem::new(message).help(help).into());
        }
        let refuse = |why: &str, help: &str| {
            let problem = Problem::new(format!("`{}` {why}", image.folder.display()));
            Err(problem.help(help).into())
        };
        if record.target != *target {
            let why = format!("holds `{}`, and not `{target}`", record.target);
            return refuse(&why, "select that target alone");
        }
        if record.pis.is_some() {
            return refuse("is pre-provisioned already", "start from its parent");
        }
        image.refuse_quick("the parent of a bake")?;
        let is_disk = record.candidate.is_none();
        if is_disk != plan.builder.makes_disk {
            let able = matrix
                .builders
                .iter()
                .rev()
                .filter(|builder| builder.makes_disk == is_disk);
            let flags = Vec::from_iter(able.map(|builder| format!("`--builder {builder}`")));
            let place = if is_disk { "locally" } else { "on Azure" };
            return refuse(
                &format!("was built {place}"),
                &format!("use {}", flags.join(" or ")),
            );
        }
        if is_disk && image.disk().map(|_| image.verify_disk())?.is_err() {
            return refuse(
                "holds a disk that has changed since it was built",
                "build it again",
            );
        }
        Ok(Self::Built(Box::new(image)))
    }
}

impl Bake {
    /// `whole` is the plan of an ordinary build of the target.
    pub fn new(
        matrix: &Matrix<'_>,
        whole: &Plan,
        plan_options: &plan::Options,
        config: &NodeConfig,
        parent: Parent,
        options: &Options,
    ) -> Result<Self> {
        let version = match &parent {
            Parent::Job(job) => job.version.clone(),
            Parent::Built(image) => ImageVersion::parse(&image.record.image_version)?,
        };
        let config = config.base_alone();
        config.require_suitable(whole.target.family)?;
        let components = match &parent {
            Parent::Job(job) => job.plan.component_versions(),
            Parent::Built(image) => image.record.component_versions(),
        };
        config.require_components(whole, &components)?;
        let plan = bake::new(matrix, whole, plan_options, &config.name, &config.to_json())?;
        let above = artifact::folder(&options.out, &plan.target.name, version.as_str());
        let job = Job {
            folder: above.join("pis").join(&config.name),
            secrets: secrets::read(&plan, &canaries(&plan.provisioner)?)?,
            parent: None,
            plan,
            version,
        };
        Ok(Self {
            job,
            config,
            parent,
        })
    }

    fn on(&self, parent: &Artifact) -> Job {
        Job {
            plan: bake::on(
                &self.job.plan,
                parent,
                &self.config.name,
                &self.config.to_json(),
            ),
            parent: Some(parent.clone()),
            ..self.job.clone()
        }
    }
}

impl Task for Bake {
    fn job(&self) -> &Job {
        &self.job
    }

    fn check(&self, options: &Options) -> Result<Vec<Intent>> {
        let parent = match &self.parent {
            Parent::Job(parent) => parent,
            Parent::Built(parent) => return self.on(parent).check(options),
        };
        if let Some(parent) = super::built(parent, options)? {
            return self.on(&parent).check(options);
        }
        let mut intents = parent.check(options)?;
        intents.push(Intent {
            start: Start::Parent(None),
            ..super::intent(&self.job)
        });
        Ok(intents)
    }

    fn run(&self, options: &Options) -> Result<Artifact> {
        let job = match &self.parent {
            Parent::Job(parent) => self.on(&parent.run(options)?),
            Parent::Built(parent) => self.on(parent),
        };
        job.check(options)?;
        job.run(options)
    }
}

/// They stand in for what only a real node may know. As secrets, they are searched for on the
/// disk before capture.
fn canaries(provisioner: &Provisioner) -> Result<Secrets> {
    let mut secrets = Secrets::default();
    for (name, template) in &provisioner.entry.canaries {
        let value = provisioner.canary(template, &random_hex(16)?)?;
        secrets.0.insert(name.0.clone(), value);
    }
    Ok(secrets)
}
