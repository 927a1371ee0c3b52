//! Resolves a workspace into plans. A plan is a value, made without network, clock or subprocess.

pub mod azure;
pub mod bake;
mod capabilities;
pub mod checks;
pub mod components;
pub mod declared;
pub mod epoch;
pub mod facts;
pub mod files;
mod guest_paths;
pub mod matrix;
mod name_pattern;
pub mod network;
pub mod pins;
pub mod provisioner;
mod root;
mod select;
pub mod settings;
pub mod stages;
mod step;
mod step_order;
pub mod steps;
pub mod template;
pub mod versions;
mod windows;

pub use capabilities::Capabilities;

use crate::host::digest;
use crate::image::earlier::Earlier;
use crate::report::{Origin, Problem};
use crate::workspace::Workspace;
use crate::workspace::condition::When;
use crate::workspace::content::{Content, Reading};
use crate::workspace::target::Target;
use crate::workspace::values::{At, RelativePath};
use anyhow::Result;
use files::{File, Folder};
use matrix::Matrix;
use serde::Serialize;
use settings::Settings;
use stages::Stage;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use steps::Step;

/// Packer logs in to it on every builder. AgentBaker's scripts expect this name.
pub const BUILD_USER: &str = "packer";

/// What a plan takes from outside the workspace.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The host's variables, for `pass_env`.
    pub host_env: BTreeMap<String, String>,
    /// Plan the steps that pre-provision an image, instead of those that build it.
    pub bake: bool,
    pub local: Vec<components::local::Given>,
    /// The builds to repeat, each of another target.
    pub like: Vec<Arc<Earlier>>,
    pub let_go: pins::LetGo,
    pub skips_pin_check: bool,
    /// A folder to fill with all that the build downloads.
    pub keep_in: Option<PathBuf>,
}

/// Everything that decides an image, but for its version and the values of secrets.
/// Whatever is serialised here is in the fingerprint. Nothing outside this folder changes one.
#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    #[serde(rename = "image")]
    pub target: Target,
    pub builder: &'static Capabilities,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pins: Option<pins::Pins>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_date_epoch: Option<u32>,
    pub provisioner: provisioner::Provisioner,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub declared: Vec<declared::Declared>,
    /// The target cannot have one of those. The rest of the matrix is none the worse for it.
    #[serde(skip)]
    pub refusal: Option<Problem>,
    pub stages: Vec<Stage>,
    /// Sorted by destination.
    pub files: Vec<File>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<Folder>,
    /// In the order that they run.
    pub steps: Vec<Step>,
}

impl Plan {
    pub fn new(
        matrix: &Matrix<'_>,
        target: &Target,
        builder: &'static Capabilities,
        options: &Options,
    ) -> Result<Self> {
        let scope = Scope {
            matrix,
            workspace: matrix.workspace,
            target,
            builder,
        };
        let (settings, origins) = settings::resolve(matrix.workspace, target, builder)?;
        if matrix.workspace.kubernetes_version.is_some() && settings.kubernetes_version.is_none() {
            let message = format!("`--kubernetes-version` has no use for `{}`", target.name);
            let help =
                "it is for targets that have the setting `kubernetes_version`, such as '*-kubeadm'";
            return Err(Problem::new(message).help(help).into());
        }
        let (mut files, folders) =
            files::resolve(&scope, &facts::for_templates(&scope, &settings))?;
        let declared = declared::resolve(&scope, &settings, &origins, &files)?;
        let kinds = declared.iter().map(|one| one.what.kind).collect();
        let mut steps = steps::resolve(&scope, &settings, &files, &kinds, options)?;
        files.extend(declared::hand_over(&scope, &declared, &mut steps)?);
        checks::add_steps(&scope, &settings, &mut steps)?;
        let source_date_epoch = epoch::resolve(options, target)?;
        epoch::fill_in(&mut steps, source_date_epoch);
        let refusal = declared::refusal(&scope, &declared, &settings, &steps);
        let mut network = network::Network::of(matrix.workspace)?;
        network.keep_in.clone_from(&options.keep_in);
        let urls = declared
            .iter()
            .filter_map(|one| one.what.details.get("url")?.as_str());
        urls.for_each(|url| network.allow_host_of(url));
        let mut plan = Self {
            target: target.clone(),
            builder,
            bootstrap_script: None,
            provisioner: provisioner::Provisioner::resolve(&scope)?,
            network,
            declared,
            refusal: refusal.filter(|_| !options.bake),
            windows: windows::resolve(
                matrix.workspace,
                target,
                &settings.windows_settings,
                &settings.sku,
                &origins,
            )?,
            custom_data: None,
            pis: None,
            pins: None,
            source_date_epoch,
            components: Vec::new(),
            stages: stages::resolve(&matrix.stages, &steps),
            files,
            folders,
            settings,
            origins,
            steps,
        };
        let script = &plan.settings.local.bootstrap.script;
        plan.bootstrap_script = plan.read(matrix.workspace, "local.bootstrap.script", script)?;
        windows::check_paths(&plan.files, &plan.folders)?;
        components::add_to(&mut plan, matrix.workspace, options)?;
        azure::complete(&mut plan, matrix.workspace)?;
        plan.refusal = plan.refusal.take().or(plan.refusal_as_root());
        Ok(plan)
    }

    pub fn fingerprint(&self) -> Result<String> {
        digest::of_value(&(digest::ENGINE, self))
    }

    pub fn component_versions(&self) -> Vec<(&str, &str)> {
        Vec::from_iter(self.components.iter().map(|it| (&*it.name, &*it.version)))
    }

    /// For showing. The query of a cloud image's URL stays in the fingerprint.
    pub fn without_tokens(&self) -> Self {
        let mut plan = self.clone();
        let image = &mut plan.settings.local.image;
        for url in image.url.iter_mut().chain(&mut image.checksums_url) {
            *url = crate::components::shown(url);
        }
        plan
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
        match &self.settings.unsupported {
            None => self.refusal.clone().map_or(Ok(()), Err),
            Some(why) => Err(self.problem_with("unsupported", self.cannot(why))),
        }
    }

    /// The text file that the setting `name` gives the `path` of.
    fn read(
        &self,
        workspace: &Workspace,
        name: &str,
        path: &Option<RelativePath>,
    ) -> Result<Option<Content>> {
        let named = path.as_ref().zip(self.origins.get(name));
        let read = named.map(|(path, origin)| workspace.require(&path.0, Reading::Script, origin));
        read.transpose()
    }

    pub fn cannot(&self, why: &str) -> String {
        let (target, builder) = (&self.target.name, self.builder);
        format!("`{target}` cannot be built with `{builder}`: {why}")
    }
}

/// One target on one builder, while its plan is made.
pub struct Scope<'a> {
    pub matrix: &'a Matrix<'a>,
    pub workspace: &'a Workspace,
    pub target: &'a Target,
    pub builder: &'static Capabilities,
}

impl Scope<'_> {
    pub fn applies(&self, when: &Option<At<When>>) -> bool {
        self.target.matches(when.as_ref(), self.builder.name)
    }
}
