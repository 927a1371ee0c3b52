//! Pre-provisioning: a second build, of a workspace's `bake` steps, on top of a finished image.

use super::{Job, Options, secrets};
use crate::host::{digest, random_hex};
use crate::image::pis::{Parent, Pis};
use crate::image::record::Record;
use crate::image::version::ImageVersion;
use crate::node::TOKEN_VARIABLE;
use crate::node::config::{Node, NodeConfig};
use crate::packer::run::Secrets;
use crate::plan::azure_names::DEFINITION;
use crate::plan::files::{File, LINUX_STAGING, WINDOWS_STAGING};
use crate::plan::matrix::Matrix;
use crate::plan::{self, Builder, Plan};
use crate::report::Problem;
use crate::workspace::content::Content;
use crate::workspace::manifest::Family;
use anyhow::Result;
use std::path::{Path, PathBuf};

pub struct Bake {
    /// Without its parent, which may not exist yet.
    job: Job,
    config: NodeConfig,
    source: Source,
}

pub enum Source {
    /// Built first, unless it is up to date.
    Job(Box<Job>),
    /// An output folder.
    Image(PathBuf, Box<Record>),
}

impl Bake {
    /// `whole` is the plan of an ordinary build of the target.
    pub fn new(
        matrix: &Matrix<'_>,
        whole: &Plan,
        plan_options: &plan::Options,
        config: &NodeConfig,
        source: Source,
        options: &Options,
    ) -> Result<Self> {
        let version = match &source {
            Source::Job(job) => job.version.clone(),
            Source::Image(folder, record) => {
                require_bakeable(folder, record, whole)?;
                ImageVersion::parse(&record.image_version)?
            }
        };
        // Nothing of a real node or cluster gets as far as the plan.
        let config = NodeConfig {
            node: Node::default(),
            cluster: None,
            ..config.clone()
        };
        if whole.target.family == Family::Windows {
            crate::node::windows::require_suitable(&config)?;
        }
        let plan = derive(matrix, whole, plan_options, &config)?;
        let parent_folder = options.out.join(&plan.target.name).join(version.as_str());
        let job = Job {
            folder: parent_folder.join("pis").join(&config.name),
            secrets: secrets::read(&plan, &canaries()?)?,
            parent: None,
            plan,
            version,
        };
        Ok(Self {
            job,
            config,
            source,
        })
    }

    pub fn job(&self) -> &Job {
        &self.job
    }

    pub fn check(&self, options: &Options) -> Result<()> {
        match &self.source {
            Source::Job(parent) => parent.check(options),
            Source::Image(folder, record) => self.on(folder, record)?.check(options),
        }
    }

    pub fn run(&self, options: &Options) -> Result<Record> {
        let job = match &self.source {
            Source::Job(parent) => self.on(&parent.folder, &parent.run(options)?)?,
            Source::Image(folder, record) => self.on(folder, record)?,
        };
        job.check(options)?;
        job.run(options)
    }

    fn on(&self, folder: &Path, parent: &Record) -> Result<Job> {
        let disk = parent.disk_name();
        let mut plan = self.job.plan.clone();
        plan.settings.sku = Some(parent.sku.clone());
        plan.pis = Some(Pis {
            name: self.config.name.clone(),
            base: serde_json::to_value(&self.config.base)?,
            parent: Parent {
                definition: parent.definition.clone(),
                fingerprint: parent.fingerprint.clone(),
                sha256: parent.outputs.get(&disk).map(|disk| disk.sha256.clone()),
                id: parent
                    .candidate
                    .as_ref()
                    .map(|candidate| candidate.id.to_string()),
            },
        });
        Ok(Job {
            plan,
            version: self.job.version.clone(),
            folder: self.job.folder.clone(),
            secrets: Secrets(self.job.secrets.0.clone()),
            parent: Some(folder.join(disk)),
        })
    }
}

/// A pre-provisioned image still holds what its parent was given.
pub(super) fn inherit(record: &mut Record, job: &Job) -> Result<()> {
    if let Some(parent) = &job.parent {
        let parent = Record::beside(parent)?;
        record.files = parent.files;
        record.components = parent.components;
        record.apt_snapshot = parent.apt_snapshot;
    }
    Ok(())
}

fn derive(
    matrix: &Matrix<'_>,
    whole: &Plan,
    options: &plan::Options,
    config: &NodeConfig,
) -> Result<Plan> {
    let options = plan::Options {
        bake: true,
        local: Vec::new(),
        ..options.clone()
    };
    let mut plan = Plan::new(matrix, &whole.target, whole.builder, &options)?;
    let (Some(first), true) = (
        plan.steps.first(),
        plan.steps.iter().any(|step| step.generalizes),
    ) else {
        return Err(no_bake(whole, "generalizes"));
    };
    if first.generalizes {
        return Err(no_bake(whole, "bake"));
    }
    let staging = match plan.target.family {
        Family::Linux => LINUX_STAGING,
        Family::Windows => WINDOWS_STAGING,
    };
    // The parent's own files stay as they were built.
    plan.files
        .retain(|file| Path::new(&file.to).starts_with(staging));
    let json = Content::new(config.to_json().to_string());
    let to = format!("{staging}/node-config.json");
    plan.files.push(File::staged(
        "--pis",
        to,
        &first.stage,
        json,
        first.origin.clone(),
    ));
    plan.files.sort_by(|one, other| one.to.cmp(&other.to));
    plan.stages.iter_mut().for_each(|stage| stage.layer = false);

    let definition = format!(
        "{}-pis-{}",
        plan.settings.definition.unwrap_or_default(),
        config.name
    );
    DEFINITION
        .check(&definition)
        .map_err(|problem| problem.help("shorten the node config's `name`"))?;
    plan.settings.definition = Some(definition);
    Ok(plan)
}

fn no_bake(plan: &Plan, key: &str) -> anyhow::Error {
    let message = format!(
        "`{}` cannot be pre-provisioned: none of its steps has `{key} = true`",
        plan.target.name
    );
    Problem::new(message)
        .help("builtin has such steps; add your own, or `extends = \"builtin\"`")
        .into()
}

fn require_bakeable(folder: &Path, parent: &Record, plan: &Plan) -> Result<()> {
    let refuse = |why: String, help: &str| {
        Err(Problem::new(format!("`{}` {why}", folder.display()))
            .help(help)
            .into())
    };
    if parent.target != plan.target.name {
        return refuse(
            format!("holds `{}`, and not `{}`", parent.target, plan.target.name),
            "select that target alone",
        );
    }
    if parent.pis.is_some() {
        return refuse(
            "is pre-provisioned already".to_owned(),
            "start from its parent",
        );
    }
    match (parent.builder, plan.builder) {
        (Builder::Azure, Builder::Azure) => Ok(()),
        (Builder::Azure, _) => refuse("was built on Azure".to_owned(), "use `--builder azure`"),
        (_, Builder::Azure) => refuse(
            "was built locally".to_owned(),
            "use `--builder nspawn` or `--builder qemu`",
        ),
        _ => {
            let disk = parent.disk_name();
            crate::image::vhd::disk_size(&folder.join(&disk))?;
            let recorded = parent.outputs.get(&disk).map(|disk| &disk.sha256);
            if recorded != Some(&digest::of_file(&folder.join(&disk))?) {
                return refuse(
                    "holds a disk that has changed since it was built".to_owned(),
                    "build it again",
                );
            }
            Ok(())
        }
    }
}

/// They stand in for what only a real node may know. As secrets, they are searched for on the
/// disk before capture.
fn canaries() -> Result<Secrets> {
    let values = [
        (TOKEN_VARIABLE, format!("canary.{}", random_hex(16)?)),
        ("NODE_NAME", format!("canary-{}", random_hex(16)?)),
        (
            "CLUSTER_SERVER",
            format!("canary-{}.invalid", random_hex(16)?),
        ),
        (
            "CLUSTER_CA",
            format!(
                "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
                random_hex(64)?
            ),
        ),
    ];
    Ok(Secrets(
        values
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value))
            .collect(),
    ))
}
