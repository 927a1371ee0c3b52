//! The `[[provisioner]]` of a target: how a machine made from its image becomes a node.

use super::Scope;
use super::files::guest_path;
use crate::report::{self, Origin, Problem};
use crate::workspace::content::{Content, Reading};
use crate::workspace::manifest::Family;
use crate::workspace::node::ProvisionerEntry;
use anyhow::{Context, Result};
use regex::Regex;
use serde::Serialize;
use serde_json::{Value, json};
use std::sync::LazyLock;

#[derive(Clone, Debug, Serialize)]
pub struct Provisioner {
    /// With its paths in the spelling that plans use.
    #[serde(flatten)]
    pub entry: ProvisionerEntry,
    /// The text of `custom_data`.
    pub template: Option<Content>,
    /// The text of `prepare_cluster`, which is no part of an image.
    #[serde(skip)]
    pub cluster_script: Option<Content>,
    #[serde(skip)]
    pub origin: Origin,
}

impl Provisioner {
    pub(super) fn resolve(scope: &Scope<'_>) -> Result<Self> {
        let found = scope.workspace.with_defaults().rev().find_map(|document| {
            let mut entries = document.manifest.provisioner.iter();
            let entry = entries.rfind(|entry| scope.applies(&entry.when))?;
            Some((ProvisionerEntry::clone(entry), document.origin(entry)))
        });
        let (mut entry, origin) = found.context("builtin has no provisioner for this family")?;
        // Builtin's markers say nothing about an image that has none of its scripts.
        if scope
            .workspace
            .entries(|it| &it.provisioner)
            .all(|it| !scope.applies(&it.item.when))
        {
            entry.markers = Default::default();
            entry.components = Default::default();
        }
        complete(&mut entry, scope.target.family).map_err(|problem| problem.at(&origin))?;
        let read = |path: &str| scope.workspace.require(path, Reading::Script, &origin);
        let template = entry.custom_data.as_ref().map(|path| read(&path.0));
        let cluster_script = entry.prepare_cluster.as_ref().map(|path| read(&path.0));
        let provisioner = Self {
            cluster_script: cluster_script.transpose()?,
            template: template.transpose()?,
            entry,
            origin,
        };
        provisioner.try_templates()?;
        Ok(provisioner)
    }

    /// The values of `custom_data` depend on the node config, so only its syntax is tried.
    fn try_templates(&self) -> Result<(), Problem> {
        if let (Some(path), Some(content)) = (&self.entry.custom_data, &self.template) {
            let text = content.text().unwrap_or_default();
            handlebars::Template::compile_with_name(text, path.0.clone())
                .map_err(|error| self.problem(&format!("has a wrong `custom_data`: {error}")))?;
        }
        for template in self.entry.canaries.values() {
            if self.canary(template, "a")? == self.canary(template, "b")? {
                return Err(self.problem("needs `{{random}}` in each canary"));
            }
        }
        if self.entry.bake_command.is_some() {
            self.bake_command(0)?;
        }
        self.command("", "", 0).map(drop)
    }

    pub fn command(
        &self,
        token: &str,
        client_secret: &str,
        timeout_seconds: u32,
    ) -> Result<String, Problem> {
        let values = command_values(token, client_secret, timeout_seconds);
        self.fill("command", &self.entry.command, &values)
    }

    pub fn bake_command(&self, timeout_seconds: u32) -> Result<String, Problem> {
        let template = self.entry.bake_command.as_deref();
        let template = template.ok_or_else(|| self.problem("has no `bake_command`"))?;
        let values = json!({ "timeout_seconds": timeout_seconds });
        self.fill("bake_command", template, &values)
    }

    pub fn canary(&self, template: &str, random: &str) -> Result<String, Problem> {
        self.fill("canaries", template, &json!({ "random": random }))
    }

    /// Fills in one of its templates.
    pub fn fill(&self, key: &str, template: &str, values: &Value) -> Result<String, Problem> {
        fill(template, values).map_err(|why| {
            let names = values.as_object().into_iter().flat_map(|all| all.keys());
            let help = format!("it may use: {}", Vec::from_iter(names.cloned()).join(", "));
            self.problem(&format!("has a wrong `{key}`: {why}"))
                .help(help)
        })
    }

    /// `why` completes "this provisioner ...".
    pub fn problem(&self, why: &str) -> Problem {
        Problem::new(format!("this provisioner {why}")).at(&self.origin)
    }

    /// The rest of `path`, if it is one of the provisioner's scripts.
    pub fn script_name<'a>(&self, path: &'a str) -> Option<&'a str> {
        let folder = self.entry.scripts.as_deref()?;
        path.strip_prefix(folder)?.strip_prefix('/')
    }
}

/// A `command` gets only these, which are narrow enough for any shell.
pub fn command_values(token: &str, client_secret: &str, timeout_seconds: u32) -> Value {
    json!({ "token": token, "client_secret": client_secret, "timeout_seconds": timeout_seconds })
}

/// Each `{{value}}` is escaped for a quoted string of JSON or YAML.
pub fn fill(template: &str, values: &Value) -> Result<String, String> {
    let mut handlebars = handlebars::Handlebars::new();
    handlebars.set_strict_mode(true);
    // cloud-init would evaluate `{{` and `{%` in a value.
    static JINJA: LazyLock<Regex> =
        LazyLock::new(|| report::pattern(r"(?i)\A## *template: *jinja"));
    let is_jinja = JINJA.is_match(template);
    handlebars.register_escape_fn(move |text| {
        let quoted = Value::from(text).to_string();
        let inner = &quoted[1..quoted.len() - 1];
        inner.replace('{', if is_jinja { r"\u007b" } else { "{" })
    });
    match handlebars.render_template(template, values) {
        Ok(text) if !text.contains("[object]") => Ok(text),
        Ok(_) => Err("it writes a table as one value; use `{{#each}}`".to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

fn complete(entry: &mut ProvisionerEntry, family: Family) -> Result<(), Problem> {
    let markers = &mut entry.markers;
    let paths = [&mut entry.config, &mut entry.scripts, &mut entry.result];
    let paths = paths
        .into_iter()
        .chain([&mut markers.base, &mut markers.node]);
    for path in paths.flatten() {
        *path = guest_path(path, family)?;
    }
    let (has_config, has_template) = (entry.config.is_some(), entry.custom_data.is_some());
    let mistake = match family {
        Family::Linux if has_config == has_template => "needs one of `config` and `custom_data`",
        Family::Windows if has_config => {
            "takes no `config` on Windows, where it is the custom data"
        }
        _ if entry.hotfixes && (has_template || entry.scripts.is_none()) => {
            "with `hotfixes` needs `scripts`, and takes no `custom_data`"
        }
        _ if entry.command.trim().is_empty() => "needs a `command`",
        _ => return Ok(()),
    };
    Err(Problem::new(format!("a provisioner {mistake}")))
}
