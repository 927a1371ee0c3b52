//! Resolves a workspace into plans. A plan is a value, made without network, clock or subprocess.

pub mod azure;
pub mod azure_names;
pub mod components;
pub mod files;
pub mod matrix;
mod name_pattern;
pub mod network;
mod select;
pub mod settings;
pub mod stages;
mod step_order;
pub mod steps;
pub mod target;
mod windows;

use crate::host::digest;
use crate::report::{Origin, Problem};
use crate::workspace::Workspace;
use crate::workspace::content::{Content, Reading};
use crate::workspace::manifest::Family;
use crate::workspace::settings::Settings;
use anyhow::Result;
use files::File;
use matrix::Matrix;
use serde::{Deserialize, Serialize};
use stages::Stage;
use std::collections::BTreeMap;
use std::fmt;
use steps::Step;
use target::{Arch, Target};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Builder {
    /// On Azure, into a Compute Gallery
    Azure,
    /// On this machine, without root, with the image's own kernel
    Qemu,
    /// On this machine, as root, at native speed
    Nspawn,
}

impl Builder {
    pub const ALL: [Self; 3] = [Self::Azure, Self::Qemu, Self::Nspawn];

    pub fn is_local(self) -> bool {
        self != Self::Azure
    }
}

impl fmt::Display for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Azure => "azure",
            Self::Qemu => "qemu",
            Self::Nspawn => "nspawn",
        })
    }
}

/// What a plan takes from outside the workspace.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The host's variables, for `pass_env`.
    pub host_env: BTreeMap<String, String>,
    /// Plan the steps that pre-provision an image, instead of those that build it.
    pub bake: bool,
    pub local: Vec<components::local::Given>,
}

/// Everything that decides an image, but for its version and the values of secrets.
/// Whatever is serialised here is in the fingerprint.
#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    #[serde(rename = "image")]
    pub target: Target,
    pub builder: Builder,
    pub settings: Settings,
    /// Where each setting was made, by its dotted name.
    #[serde(skip)]
    pub origins: BTreeMap<String, Origin>,
    pub bootstrap_script: Option<Content>,
    pub custom_data: Option<Content>,
    pub network: network::Network,
    pub windows: Option<windows::Windows>,
    pub components: Vec<crate::components::Component>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pis: Option<crate::image::pis::Pis>,
    pub stages: Vec<Stage>,
    /// Sorted by destination.
    pub files: Vec<File>,
    /// In the order that they run.
    pub steps: Vec<Step>,
}

impl Plan {
    pub fn new(
        matrix: &Matrix<'_>,
        target: &Target,
        builder: Builder,
        options: &Options,
    ) -> Result<Self> {
        let scope = Scope {
            matrix,
            workspace: matrix.workspace,
            target,
            builder,
        };
        let (settings, origins) = settings::resolve(matrix.workspace, target, builder)?;
        let steps = steps::resolve(&scope, &settings, options)?;
        let mut plan = Self {
            target: target.clone(),
            builder,
            bootstrap_script: bootstrap_script(&scope, &settings, &origins)?,
            network: network::Network::of(matrix.workspace)?,
            windows: windows::resolve(matrix.workspace, target, &settings, &origins)?,
            custom_data: None,
            pis: None,
            components: Vec::new(),
            stages: stages::resolve(&matrix.stages, &steps),
            files: files::resolve(&scope)?,
            settings,
            origins,
            steps,
        };
        windows::check_paths(&plan.files)?;
        components::add_to(&mut plan, matrix.workspace, options)?;
        azure::complete(&mut plan, matrix.workspace)?;
        Ok(plan)
    }

    pub fn fingerprint(&self) -> Result<String> {
        digest::of_value(&(digest::ENGINE, self))
    }

    /// A problem that points at the setting `name`, if the manifest made it.
    pub fn problem_with(&self, name: &str, message: impl Into<String>) -> Problem {
        Problem {
            origin: self.origins.get(name).cloned(),
            ..Problem::new(message)
        }
    }

    /// Refuses a target that is not ready, whatever the builder.
    pub fn require_supported(&self) -> Result<(), Problem> {
        match self.settings.unsupported.as_deref() {
            None | Some("") => Ok(()),
            Some(why) => Err(self.problem_with("unsupported", self.cannot(why))),
        }
    }

    /// Refuses a target and builder that cannot work together on any machine.
    pub fn require_suitable_builder(&self) -> Result<(), Problem> {
        let refuse = |why: &str, help: &str| Err(Problem::new(self.cannot(why)).help(help));
        let local = &self.settings.local;
        let has_image = local.image.source().is_some();
        if self.builder == Builder::Azure {
            let base = self.settings.base.sku.as_ref();
            return match base.or(self.settings.azure.base_image_id.as_ref()) {
                Some(_) => Ok(()),
                None => refuse("it has no marketplace image", "set `base` in a `[[set]]`"),
            };
        }
        if self.target.family == Family::Windows {
            return refuse("Windows is built only on Azure", "use `--builder azure`");
        }
        if !has_image && local.bootstrap.suite.is_none() {
            let help = "set `local.image` in a `[[set]]`, or use `--builder azure`";
            return refuse("it has no local base", help);
        }
        if !has_image && (self.target.generation, self.target.arch) != (2, Arch::Amd64) {
            let why = "a bootstrapped base is amd64 and generation 2";
            return refuse(why, "set `local.image` in a `[[set]]`");
        }
        match self.steps.iter().find(|step| step.needs_kernel) {
            Some(step) if self.builder == Builder::Nspawn => {
                let why = format!("step `{}` needs the image's own kernel", step.name);
                refuse(&why, "use `--builder qemu`").map_err(|problem| problem.at(&step.origin))
            }
            _ => Ok(()),
        }
    }

    fn cannot(&self, why: &str) -> String {
        let (target, builder) = (&self.target.name, self.builder);
        format!("`{target}` cannot be built with `{builder}`: {why}")
    }
}

/// One target on one builder, while its plan is made.
pub struct Scope<'a> {
    pub matrix: &'a Matrix<'a>,
    pub workspace: &'a Workspace,
    pub target: &'a Target,
    pub builder: Builder,
}

fn bootstrap_script(
    scope: &Scope<'_>,
    settings: &Settings,
    origins: &BTreeMap<String, Origin>,
) -> Result<Option<Content>> {
    let script = &settings.local.bootstrap.script;
    let (Some(path), Some(origin)) = (script, origins.get("local.bootstrap.script")) else {
        return Ok(None);
    };
    match scope.workspace.content(&path.0, Reading::Script)? {
        None => Err(scope.workspace.missing(&path.0, origin).into()),
        content => Ok(content),
    }
}
