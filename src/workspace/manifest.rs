//! `vhd.toml` as written. The comments on fields are the JSON Schema's descriptions.

use super::component::ComponentEntry;
use super::condition::When;
use super::declarations::{InstallEntry, Kind, Owner, RepositoryEntry, UnitEntry, UserEntry};
use super::network::NetworkEntry;
use super::node::{CheckEntry, ProvisionerEntry};
use super::review::ReviewEntry;
use super::scan::ScanEntry;
use super::serve::ServeEntry;
use super::settings::Settings;
use super::values::{At, Mode, Name, RelativePath, Text, Variable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const FORMAT: i64 = 1;

/// A `vhd` workspace: `vhdbuilder/vhd.toml` and the files that it includes.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// The version of this format, which is 1. Required in `vhd.toml`.
    pub format: Option<i64>,
    /// Start from the workspace that is inside `vhd`.
    pub extends: Option<Parent>,
    /// More manifests, read after this one and in order. Only `vhd.toml` may include.
    pub include: Vec<At<RelativePath>>,
    /// Targets to add, as `OS[-VERSION]-genN[-arm64][-FEATURE...]`.
    pub targets: Vec<At<String>>,
    /// Targets that give way. A workspace that extends this one lacks them if it has its own
    /// `components.json`, or settings that do not suit them, unless it lists them in `targets`.
    pub optional_targets: Vec<At<String>>,
    /// Features to add, in the order that they take in a target's name.
    pub features: Vec<At<FeatureEntry>>,
    /// Operating systems, by the name that targets use.
    pub os: BTreeMap<String, OsEntry>,
    /// Named lists of selectors. A group's name is itself a selector. A member with a leading `!` takes
    /// targets out of the group.
    pub groups: BTreeMap<String, Vec<At<String>>>,
    /// Stages to add or change, in order.
    pub stages: Vec<At<StageEntry>>,
    /// The stage of files and steps that name none.
    pub default_stage: Option<At<Name>>,
    /// Settings for some or all targets. Later values win.
    #[serde(rename = "set")]
    #[schemars(with = "Vec<SetEntry>")]
    _read_by_document: (),
    /// The file map.
    pub file: Vec<At<FileEntry>>,
    /// Packages to install.
    pub install: Vec<At<InstallEntry>>,
    /// Where more packages come from.
    pub repository: Vec<At<RepositoryEntry>>,
    /// Accounts to make.
    pub user: Vec<At<UserEntry>>,
    /// Units of systemd to enable, disable or mask.
    pub unit: Vec<At<UnitEntry>>,
    /// What runs in the guest.
    pub step: Vec<At<StepEntry>>,
    /// How components land, and those to have besides `parts/common/components.json`.
    pub component: Vec<At<ComponentEntry>>,
    /// Proxy, CAs and mirrors, and the hosts that a local guest may reach.
    pub network: NetworkEntry,
    /// What `vhd lint` and `vhd diff` know about the product.
    pub review: ReviewEntry,
    /// What fails `vhd scan`, and what is excepted.
    pub scan: ScanEntry,
    /// What `vhd publish` asks of a build.
    pub publish: PublishEntry,
    /// The distros of `vhd serve`.
    pub serve: ServeEntry,
    /// What `vhd test` runs on a booted copy of a finished image.
    pub check: Vec<At<CheckEntry>>,
    /// How a machine made from an image becomes a node.
    pub provisioner: Vec<At<ProvisionerEntry>>,
    /// What to leave out of builtin.
    pub remove: Vec<At<RemoveEntry>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PublishEntry {
    /// Refuse a build unless its record shows that all was committed. By default, uncommitted
    /// changes are a warning.
    pub require_commit: Option<At<bool>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Parent {
    Builtin,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum Family {
    Linux,
    Windows,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OsEntry {
    /// Decides how files and steps reach the guest.
    pub family: Family,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FeatureEntry {
    /// As it appears in a target's name.
    pub name: String,
    /// A target that has the feature and fails this condition is an error.
    pub requires: Option<At<When>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StageEntry {
    /// A new stage, or an existing one to change.
    pub name: Name,
    /// Local builds keep the disk after this stage, if it has steps.
    #[serde(default)]
    pub layer: bool,
    /// The stage that a new one goes before. By default it goes last, but before builtin's last.
    pub before: Option<At<Name>>,
}

/// Describes `[[set]]` for the schema; `Document` reads its two halves apart.
#[derive(JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used")]
struct SetEntry {
    /// Which targets get these settings; all, if left out.
    when: Option<When>,
    #[serde(flatten)]
    settings: Settings,
}

/// Has exactly one of `from` and `content`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileEntry {
    /// A file, folder or glob in the workspace.
    pub from: Option<At<RelativePath>>,
    /// The file's text, written in place.
    pub content: Option<At<String>>,
    /// It is a Handlebars template, with values such as `{{os}}` and `{{image_version}}`.
    #[serde(default)]
    pub template: bool,
    /// `USER` or `USER:GROUP`. By default, root.
    pub owner: Option<Owner>,
    /// Its absolute path on the image. For a folder or glob, or with a final `/`, a folder.
    pub to: At<String>,
    /// By default `0755` for a script with `#!` or a program, and otherwise `0644`.
    pub mode: Option<Mode>,
    /// Which targets get it; all, if left out.
    pub when: Option<At<When>>,
    /// It is put in place before the steps of this stage.
    pub stage: Option<At<Name>>,
    /// Keep a script's or unit's CRLF and byte order mark.
    #[serde(default)]
    pub verbatim: bool,
    /// A step changes or removes it, so a finished image is not checked for it.
    #[serde(default)]
    pub transient: bool,
    /// How the host makes `from`, which then need not exist.
    pub generate: Option<Generate>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Generate {
    /// A program and its arguments, run in the workspace with `IMAGE_VERSION`, the target's
    /// `VHD_` facts and `VHD_OUTPUT`, the absolute path of `from`.
    pub command: At<Vec<String>>,
    /// The files, folders and globs that the result depends on.
    #[serde(default)]
    pub inputs: Vec<At<RelativePath>>,
}

/// Has exactly one of `script`, `run`, `reboot` and `download`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StepEntry {
    /// A step with the name of one of builtin's takes its place.
    pub name: At<Name>,
    /// A script in the workspace, run as root or Administrator.
    pub script: Option<At<RelativePath>>,
    /// Bash or PowerShell, written in place. Any failing command fails the step.
    pub run: Option<At<String>>,
    /// `true`, or `"if-required"` to reboot only when the guest asks for it.
    pub reboot: Option<Reboot>,
    /// A file to copy from the guest into the output folder.
    pub download: Option<Download>,
    /// Variables for the script. Values arrive byte for byte.
    #[serde(default)]
    pub env: BTreeMap<Variable, Text>,
    /// Variables of the host that only this step gets, and that nothing records.
    #[serde(default)]
    pub secrets: Vec<At<Variable>>,
    /// Variables of the host or the build that are not secret. Unset ones stay unset.
    #[serde(default)]
    pub pass_env: Vec<Variable>,
    /// Variables from `vars` of `[[set]]`. Those that the target lacks stay unset.
    #[serde(default)]
    pub vars: Vec<At<Variable>>,
    /// Variables that take the value of another, which is empty if unset: one of the host,
    /// `IMAGE_VERSION`, or `IMAGE_DATE`, which is the version's date as `YYMMDD`.
    #[serde(default)]
    pub env_from: BTreeMap<Variable, Variable>,
    /// Which targets run it; all, if left out.
    pub when: Option<At<When>>,
    /// It runs after the earlier steps of this stage.
    pub stage: Option<At<Name>>,
    /// The step that it runs just before.
    pub before: Option<At<Name>>,
    /// The step that it runs just after.
    pub after: Option<At<Name>>,
    /// It needs the image's own kernel, which rules `nspawn` out.
    #[serde(default)]
    pub needs_kernel: bool,
    /// It installs the components, whose list is staged for it. A target with no such step has none.
    #[serde(default)]
    pub components: bool,
    /// It runs only if the target has declarations of these kinds, and `VHD_DECLARED` names their list.
    #[serde(default)]
    pub declarations: Vec<Kind>,
    /// It ends remote access. Records are taken before it, and only scripts may follow it.
    #[serde(default)]
    pub generalizes: bool,
    /// It runs only when an image is pre-provisioned, and no other step before generalisation does.
    #[serde(default)]
    pub bake: bool,
    /// The script fails if it runs longer.
    pub timeout_minutes: Option<std::num::NonZeroU32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "serde_json::Value", rename_all = "kebab-case")]
#[schemars(inline, extend("enum" = [true, "if-required"]))]
pub enum Reboot {
    Always,
    IfRequired,
}

impl TryFrom<serde_json::Value> for Reboot {
    type Error = &'static str;

    fn try_from(value: serde_json::Value) -> Result<Self, Self::Error> {
        match value {
            serde_json::Value::Bool(true) => Ok(Self::Always),
            value if value == "if-required" => Ok(Self::IfRequired),
            _ => Err("`reboot` is `true` or \"if-required\""),
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Download {
    /// An absolute path in the guest.
    pub from: String,
    /// A path below the output folder.
    pub to: RelativePath,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RemoveEntry {
    /// Names or globs of targets. Takes no `when`.
    pub targets: Vec<At<String>>,
    /// Paths on the image: files, or folders with all that is mapped into them.
    pub files: Vec<At<String>>,
    /// Names of steps.
    pub steps: Vec<At<String>>,
    /// Names of components.
    pub components: Vec<At<String>>,
    /// Names of packages that builtin has under `[[install]]`.
    pub packages: Vec<At<String>>,
    /// Names of checks.
    pub checks: Vec<At<String>>,
    /// Which targets lose them; all, if left out.
    pub when: Option<At<When>>,
}

impl Manifest {
    /// Every condition, so that each can be checked once for names that no target has.
    pub fn conditions(&self) -> impl Iterator<Item = &At<When>> {
        let features = self.features.iter().map(|entry| &entry.requires);
        features
            .chain(self.file.iter().map(|entry| &entry.when))
            .chain(self.install.iter().map(|entry| &entry.when))
            .chain(self.repository.iter().map(|entry| &entry.when))
            .chain(self.user.iter().map(|entry| &entry.when))
            .chain(self.unit.iter().map(|entry| &entry.when))
            .chain(self.step.iter().map(|entry| &entry.when))
            .chain(self.component.iter().map(|entry| &entry.when))
            .chain(self.check.iter().map(|entry| &entry.when))
            .chain(self.provisioner.iter().map(|entry| &entry.when))
            .chain(self.scan.exception.iter().map(|entry| &entry.when))
            .chain(self.remove.iter().map(|entry| &entry.when))
            .flatten()
    }

    pub fn schema() -> schemars::Schema {
        let settings = schemars::generate::SchemaSettings::draft07();
        settings.into_generator().into_root_schema_for::<Self>()
    }
}
