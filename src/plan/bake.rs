//! The plan of a bake: a workspace's `bake` steps and then its generalising ones, on a finished image.

use super::files::{self, File};
use super::matrix::Matrix;
use super::{Options, Plan, checks, facts};
use crate::image::artifact::Artifact;
use crate::image::pis::{Parent, Pis};
use crate::report::Problem;
use crate::workspace::azure_names::DEFINITION;
use crate::workspace::content::Content;
use anyhow::Result;
use serde_json::Value;

/// `whole` is the plan of an ordinary build. `config` is the node config `name`, as a node reads it.
pub fn new(
    matrix: &Matrix<'_>,
    whole: &Plan,
    options: &Options,
    name: &str,
    config: &Value,
) -> Result<Plan> {
    if whole.is_container() {
        let message = format!(
            "`{}` is a root, and cannot be pre-provisioned",
            whole.target.name
        );
        return Err(Problem::new(message).help("leave out `--pis`").into());
    }
    let options = Options {
        bake: true,
        local: Vec::new(),
        ..options.clone()
    };
    let mut plan = Plan::new(matrix, &whole.target, whole.builder, &options)?;
    let lacking = match plan.steps.iter().position(|step| step.generalizes) {
        None => Some("generalizes"),
        Some(at) => plan.steps[..at]
            .iter()
            .all(checks::is_check)
            .then_some("bake"),
    };
    if let Some(key) = lacking {
        let target = &plan.target.name;
        let message =
            format!("`{target}` cannot be pre-provisioned: none of its steps has `{key} = true`");
        let help = "builtin's provisioning scripts have such steps; add your own, or `extends = \"builtin\"`";
        return Err(Problem::new(message).help(help).into());
    }
    // The parent's own files stay as they were built.
    let (staging, first) = (files::staging(plan.target.family), &plan.steps[0]);
    plan.files
        .retain(|file| files::is_within(&file.to, staging));
    plan.folders
        .retain(|folder| files::is_within(&folder.to, staging));
    let (to, json) = (
        format!("{staging}/node-config.json"),
        Content::new(config.to_string()),
    );
    plan.files
        .push(File::staged("--pis", to, &first.stage, json, &first.origin));
    plan.files.sort_by(|one, other| one.to.cmp(&other.to));
    for step in plan.steps.iter_mut().filter(|step| checks::is_check(step)) {
        step.env.insert(facts::PIS.to_owned(), name.to_owned());
    }
    plan.stages.iter_mut().for_each(|stage| stage.layer = false);

    plan.settings.definition += &format!("-pis-{name}");
    let checked = DEFINITION.check(&plan.settings.definition);
    checked.map_err(|problem| problem.help("shorten the node config's `name`"))?;
    Ok(plan)
}

/// The same bake, of an image that exists.
pub fn on(bake: &Plan, parent: &Artifact, name: &str, config: &Value) -> Plan {
    let (mut plan, record) = (bake.clone(), &parent.record);
    plan.settings.sku.clone_from(&record.sku);
    plan.pis = Some(Pis {
        name: name.to_owned(),
        base: config["base"].clone(),
        parent: Parent {
            definition: record.definition.clone(),
            fingerprint: record.fingerprint.clone(),
            sha256: parent.disk_sha256().map(str::to_owned),
            id: record.candidate.as_ref().map(|found| found.id.to_string()),
            commit: record.commit.clone(),
        },
    });
    plan
}
