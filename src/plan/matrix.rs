//! The targets of a workspace, and the checks that need no one target.

use super::Capabilities;
use super::settings::{self, Base};
use super::stages::{self, Stage};
use crate::report::Problem;
use crate::workspace::condition::{Key, When};
use crate::workspace::manifest::Family;
use crate::workspace::target::Target;
use crate::workspace::values::{At, Name, glob};
use crate::workspace::{Author, Workspace};
use anyhow::Result;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

const MOST_TARGETS: usize = 1000;

pub struct Matrix<'a> {
    pub workspace: &'a Workspace,
    /// In the order that they were written.
    pub rows: Vec<Row>,
    /// Optional targets that the workspace does not suit, and why.
    pub(super) left_out: Vec<(String, Problem)>,
    pub warnings: Vec<Problem>,
    pub builders: Vec<&'static Capabilities>,
    /// The one that a row's names and base are for.
    pub release_builder: &'static Capabilities,
    pub(super) stages: Vec<Stage>,
    pub(super) default_stage: String,
}

/// A target, with the names that it has on Azure.
#[derive(Clone, Debug, Serialize)]
pub struct Row {
    #[serde(flatten)]
    pub target: Target,
    pub sku: String,
    pub definition: String,
    pub base: Option<Base>,
    pub disk_gb: u16,
    pub unsupported: Option<String>,
    #[serde(skip)]
    pub is_container: bool,
}

impl<'a> Matrix<'a> {
    /// The first of `builders` is the one that makes releases.
    pub fn new(workspace: &'a Workspace, builders: &[&'static Capabilities]) -> Result<Self> {
        let declared = Declared::read(workspace, builders)?;
        declared.check_conditions(workspace)?;
        let (stages, default_stage) = stages::declared(workspace)?;
        let mut warnings = super::network::warnings(workspace);
        let targets = without_removed(workspace, declared.targets, &mut warnings)?;
        warn_of_needless_removals(workspace, &mut warnings);
        let mut matrix = Self {
            workspace,
            rows: Vec::new(),
            left_out: Vec::new(),
            warnings,
            builders: builders.to_vec(),
            release_builder: builders[0],
            stages,
            default_stage,
        };
        let mut owners = Owners::new();
        for target in targets {
            let (name, is_optional) = (target.name.clone(), is_optional(workspace, &target));
            let row = Row::new(workspace, target, builders[0]).and_then(|row| {
                row.claim_names(workspace, &mut owners)?;
                Ok(row)
            });
            match row {
                Ok(row) => matrix.rows.push(row),
                Err(error) if is_optional => matrix.left_out.push((name, error.downcast()?)),
                Err(error) => return Err(error),
            }
        }
        Ok(matrix)
    }

    pub fn is_optional(&self, target: &Target) -> bool {
        is_optional(self.workspace, target)
    }

    /// The stage that an entry names, if it names one.
    pub(super) fn stage_index(&self, name: &Name) -> Result<usize, Problem> {
        let names = || self.stages.iter().map(|stage| &stage.name);
        names()
            .position(|known| *known == name.0)
            .ok_or_else(|| Problem::unknown("stage", &name.0, names()))
    }
}

/// Targets by each kind of name, in lower case.
type Owners = BTreeMap<(&'static str, String), String>;

/// Not if a manifest also lists it among its `targets`.
pub(super) fn is_optional(workspace: &Workspace, target: &Target) -> bool {
    let mut required = workspace.entries(|manifest| &manifest.targets);
    !required.any(|entry| entry.eq_ignore_ascii_case(&target.name))
}

impl Row {
    /// Two targets with one definition would publish over each other.
    fn claim_names(&self, workspace: &Workspace, owners: &mut Owners) -> Result<(), Problem> {
        let this = &self.target.name;
        for (kind, name) in [("sku", &self.sku), ("definition", &self.definition)] {
            if let Some(other) = owners.insert((kind, name.to_lowercase()), this.clone()) {
                let mut entries = workspace.entries(|manifest| &manifest.targets);
                let entry = entries.find(|entry| entry.eq_ignore_ascii_case(this));
                let message = format!("`{other}` and `{this}` share the {kind} `{name}`");
                return Err(Problem {
                    origin: entry.map(|entry| entry.origin()),
                    ..Problem::new(message)
                }
                .help(format!("give one its own `{kind}` in a `[[set]]`")));
            }
        }
        Ok(())
    }

    fn new(workspace: &Workspace, target: Target, builder: &Capabilities) -> Result<Self> {
        let (settings, _) = settings::resolve(workspace, &target, builder)?;
        Ok(Self {
            target,
            is_container: settings.machine.is_some(),
            disk_gb: settings.disk_gb,
            sku: settings.sku,
            definition: settings.definition,
            base: settings.base,
            unsupported: settings.unsupported,
        })
    }
}

/// Every name that a condition may use. Removed targets count, since builtin still names them.
struct Declared<'a> {
    systems: BTreeMap<&'a str, Family>,
    features: Vec<&'a str>,
    builders: Vec<&'a str>,
    targets: Vec<Target>,
}

impl<'a> Declared<'a> {
    fn read(workspace: &'a Workspace, builders: &[&Capabilities]) -> Result<Self, Problem> {
        let manifests = || {
            workspace
                .documents
                .iter()
                .map(|document| &document.manifest)
        };
        let systems = manifests().flat_map(|manifest| &manifest.os);
        let mut declared = Self {
            systems: systems
                .map(|(os, entry)| (os.as_str(), entry.family))
                .collect(),
            features: Vec::new(),
            builders: builders.iter().map(|builder| builder.name).collect(),
            targets: Vec::new(),
        };
        for feature in manifests().flat_map(|manifest| &manifest.features) {
            if !declared.features.contains(&feature.name.as_str()) {
                declared.features.push(&feature.name);
            }
        }
        let optional = workspace.entries(|manifest| &manifest.optional_targets);
        for entry in workspace
            .entries(|manifest| &manifest.targets)
            .chain(optional)
        {
            let target = Target::parse(&entry, &declared.systems, &declared.features)
                .and_then(|target| require_possible(workspace, target, builders[0].name))
                .map_err(|problem| problem.at(&entry.origin()))?;
            if !declared.targets.contains(&target) {
                declared.targets.push(target);
            }
            if declared.targets.len() > MOST_TARGETS {
                let message = format!("a workspace holds at most {MOST_TARGETS} targets");
                return Err(Problem::new(message).at(&entry.origin()));
            }
        }
        Ok(declared)
    }

    /// A misspelt value would silently match nothing, and leave a file off an image.
    fn check_conditions(&self, workspace: &Workspace) -> Result<(), Problem> {
        for document in &workspace.documents {
            let of_rules = document.rules.iter().filter_map(|rule| rule.when.as_ref());
            for when in document.manifest.conditions().chain(of_rules) {
                self.check(when)
                    .map_err(|problem| problem.at(&document.origin(when)))?;
            }
        }
        Ok(())
    }

    fn check(&self, when: &When) -> Result<(), Problem> {
        for condition in &when.0 {
            for (key, values) in condition.tests() {
                let known = self.values(key);
                let is_known = |value: &str| known.contains(&value.to_lowercase());
                if let Some(value) = values.iter().find(|value| !is_known(&value.0)) {
                    let listed: Vec<&str> = known.iter().map(String::as_str).collect();
                    return Err(Problem::unknown(key.noun(), &value.0, &known)
                        .help(format!("known: {}", listed.join(", "))));
                }
            }
            condition.not.iter().try_for_each(|not| self.check(not))?;
        }
        Ok(())
    }

    fn values(&self, key: Key) -> BTreeSet<String> {
        let owned = |values: &[&str]| values.iter().map(ToString::to_string).collect();
        match key {
            Key::Os => self.systems.keys().map(ToString::to_string).collect(),
            Key::Features => owned(&self.features),
            Key::Family => owned(&["linux", "windows"]),
            Key::Arch => owned(&["amd64", "arm64"]),
            Key::Generation => owned(&["1", "2"]),
            Key::Builder => owned(&self.builders),
            Key::OsVersion | Key::Target => {
                let fact = |target: &Target| target.fact(key, self.builders[0]);
                self.targets.iter().filter_map(fact).collect()
            }
        }
    }
}

fn require_possible(
    workspace: &Workspace,
    target: Target,
    builder: &str,
) -> Result<Target, Problem> {
    for feature in workspace.entries(|manifest| &manifest.features) {
        let requires: Option<&At<When>> = feature.requires.as_ref();
        if target.has_feature(&feature.name)
            && !target.matches(requires, builder)
            && let Some(requires) = requires
        {
            let needs = &feature.document.source.text[requires.span()];
            let (name, feature) = (&target.name, &feature.name);
            return Err(Problem::new(format!(
                "`{name}` cannot exist: `{feature}` needs {needs}"
            )));
        }
    }
    Ok(target)
}

fn without_removed(
    workspace: &Workspace,
    mut targets: Vec<Target>,
    warnings: &mut Vec<Problem>,
) -> Result<Vec<Target>, Problem> {
    let names: Vec<String> = targets.iter().map(|target| target.name.clone()).collect();
    for entry in workspace.entries(|manifest| &manifest.remove) {
        for pattern in &entry.targets {
            let origin = entry.document.origin(pattern);
            if entry.when.is_some() {
                return Err(Problem::new("removing targets takes no `when`")
                    .at(&origin)
                    .help("use a glob, such as `windows-*`"));
            }
            let glob = glob(pattern).map_err(|problem| problem.at(&origin))?;
            if !names.iter().any(|name| glob.is_match(name)) {
                warnings.push(Problem::unknown("target to remove", pattern, &names).at(&origin));
            }
            // A workspace may remove `*` and then list the targets that it wants.
            let is_relisted = |name: &str| {
                workspace
                    .entries(|manifest| &manifest.targets)
                    .any(|listed| {
                        listed.document.author >= entry.document.author
                            && listed.eq_ignore_ascii_case(name)
                            && !pattern.eq_ignore_ascii_case(name)
                    })
            };
            targets.retain(|target| !glob.is_match(&target.name) || is_relisted(&target.name));
        }
    }
    Ok(targets)
}

/// Builtin's content changes between releases, so removing what is gone is no error.
fn warn_of_needless_removals(workspace: &Workspace, warnings: &mut Vec<Problem>) {
    let steps_by = |author: Author| -> Vec<String> {
        let steps = workspace.entries(|manifest| &manifest.step);
        let written = steps.filter(|step| step.document.author == author);
        written.map(|step| step.name.0.clone()).collect()
    };
    let files_by = |author: Author| super::files::all_destinations(workspace, author);
    let own = |name: &str| {
        Problem::new(format!("`{name}` stays, since it is this workspace's own"))
            .help("`[[remove]]` leaves out only builtin's; delete its entry, or narrow its `when`")
    };
    for entry in workspace.entries(|manifest| &manifest.remove) {
        for name in &entry.steps {
            let (builtin, wanted): (_, &String) = (steps_by(Author::Builtin), name);
            if !builtin.contains(wanted) {
                let problem = match steps_by(Author::Own).contains(wanted) {
                    true => own(name),
                    false => Problem::unknown("step to remove", name, &builtin),
                };
                warnings.push(problem.at(&entry.document.origin(name)));
            }
        }
        for name in &entry.packages {
            let installs = workspace.entries(|manifest| &manifest.install);
            let builtin = installs.filter(|install| install.document.author == Author::Builtin);
            let builtin = Vec::from_iter(builtin.flat_map(|it| &it.item.packages).map(|it| &it.0));
            if !builtin.contains(&&**name) {
                let help = "`packages` leaves out what builtin has under `[[install]]`, and uninstalls nothing";
                let problem = Problem::unknown("package to remove", name, &builtin).help(help);
                warnings.push(problem.at(&entry.document.origin(name)));
            }
        }
        if entry.files.is_empty() {
            continue;
        }
        let builtin = files_by(Author::Builtin);
        for path in &entry.files {
            let is_in = |all: &[String]| all.iter().any(|to| super::files::is_within(to, path));
            if !is_in(&builtin) {
                let problem = match is_in(&files_by(Author::Own)) {
                    true => own(path),
                    false => Problem::unknown("file to remove", path, &builtin),
                };
                warnings.push(problem.at(&entry.document.origin(path)));
            }
        }
    }
}
