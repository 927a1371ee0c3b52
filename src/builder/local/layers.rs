//! Cuts a plan into runs of Packer, and gives a key to each run whose disk can be kept.
//!
//! A key starts from the whole serialised plan, and leaves out only what provably belongs to a
//! later stage. A field added to the plan is therefore in every key until it is placed here.

use super::store::Store;
use super::{base, qemu};
use crate::host::digest;
use crate::plan::Plan;
use crate::plan::files::File;
use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::ops::Range;

type Parts = BTreeMap<String, String>;

/// Placed stage by stage, or reaching a layer only through a step's variables, or not at all.
const PLACED: [&str; 11] = [
    "source_date_epoch",
    "declared",
    "provisioner",
    "components",
    "files",
    "folders",
    "steps",
    "stages",
    "image",
    "settings",
    "bootstrap_script",
];
/// They name the image or its forms, concern Azure, or are part of the base's key or a step's variables.
const SETTINGS_ELSEWHERE: [&str; 10] = [
    "outputs",
    "machine",
    "kubernetes",
    "sku",
    "definition",
    "unsupported",
    "base",
    "azure",
    "local",
    "env",
];
const BELOW: &str = "the layer below";

/// A disk that the cache may hold.
pub struct Checkpoint {
    /// Null for the base.
    pub stage: Option<String>,
    /// The stages that lead to it from the checkpoint before.
    pub stages: Range<usize>,
    pub inputs: Parts,
    pub key: String,
}

/// The base, and then each layer. `files` stand for the plan's.
pub fn checkpoints(plan: &Plan, files: &[File], version: Option<&str>) -> Result<Vec<Checkpoint>> {
    let inputs = base::inputs(plan)?;
    let mut key = digest::of_value(&inputs)?;
    let mut checkpoints = vec![Checkpoint {
        stage: None,
        stages: 0..0,
        inputs,
        key: key.clone(),
    }];
    let shared = shared_inputs(plan)?;
    let mut start = 0;
    for (index, stage) in plan
        .stages
        .iter()
        .enumerate()
        .filter(|(_, stage)| stage.layer && !base::has_ignition(plan))
    {
        let stages = start..index + 1;
        let mut inputs = shared.clone();
        inputs.insert(BELOW.to_owned(), key);
        for stage in &plan.stages[stages.clone()] {
            inputs.extend(stage_inputs(plan, files, &stage.name, version)?);
        }
        key = digest::of_value(&inputs)?;
        checkpoints.push(Checkpoint {
            stage: Some(stage.name.clone()),
            stages,
            inputs,
            key: key.clone(),
        });
        start = index + 1;
    }
    Ok(checkpoints)
}

fn shared_inputs(plan: &Plan) -> Result<Parts> {
    let whole = serde_json::to_value(plan)?;
    let fields = |value: &Value| value.as_object().cloned().unwrap_or_default();
    let mut inputs = Parts::from([("vhd".to_owned(), digest::ENGINE.to_owned())]);
    for (name, value) in fields(&whole) {
        if !PLACED.contains(&name.as_str()) {
            inputs.insert(name, digest::of_value(&value)?);
        }
    }
    for (name, value) in fields(&whole["settings"]) {
        if !SETTINGS_ELSEWHERE.contains(&name.as_str()) {
            inputs.insert(format!("setting {name}"), digest::of_value(&value)?);
        }
    }
    // A layer's expiry is fixed when it is made, and would outlast a shorter setting.
    let hours = plan.settings.local.layer_hours.to_string();
    inputs.insert("setting local.layer_hours".to_owned(), hours);
    // A script can see how its guest was booted.
    if plan.builder.has_own_kernel {
        inputs.insert("generation".to_owned(), plan.target.generation.to_string());
        inputs.insert(
            "accelerator".to_owned(),
            qemu::accelerator(plan.target.arch),
        );
    }
    Ok(inputs)
}

fn stage_inputs(plan: &Plan, files: &[File], stage: &str, version: Option<&str>) -> Result<Parts> {
    let mut inputs = Parts::new();
    for file in files.iter().filter(|file| file.stage == stage) {
        inputs.insert(format!("file {}", file.to), digest::of_value(file)?);
    }
    for folder in plan.folders.iter().filter(|folder| folder.stage == stage) {
        inputs.insert(format!("folder {}", folder.to), digest::of_value(folder)?);
    }
    let mut order = Vec::new();
    for step in plan.steps.iter().filter(|step| step.stage == stage) {
        inputs.insert(format!("step {}", step.name), digest::of_value(step)?);
        if step.gets_version {
            inputs.insert(
                "image version".to_owned(),
                version.unwrap_or_default().to_owned(),
            );
        }
        order.push(step.name.as_str());
    }
    inputs.insert(format!("the list of steps in {stage}"), order.join(" "));
    Ok(inputs)
}

/// What a build would do about one checkpoint.
#[derive(Serialize)]
pub struct Forecast {
    pub stage: String,
    pub key: String,
    pub cached: bool,
    pub reason: Option<String>,
}

pub fn forecast(plan: &Plan, version: Option<&str>) -> Result<Vec<Forecast>> {
    if !plan.builder.makes_disk {
        return Ok(Vec::new());
    }
    let store = Store::open()?;
    let checkpoints = checkpoints(plan, &plan.files, version)?;
    let deepest = checkpoints
        .iter()
        .rposition(|point| store.find_fresh(&point.key).is_some());
    let forecast = checkpoints.iter().enumerate().map(|(index, point)| {
        let cached = deepest.is_some_and(|deepest| index <= deepest);
        Forecast {
            stage: point.name().to_owned(),
            key: point.key.clone(),
            cached,
            reason: (!cached).then(|| point.why_missing(plan, &store)),
        }
    });
    Ok(forecast.collect())
}

impl Checkpoint {
    pub fn name(&self) -> &str {
        self.stage.as_deref().unwrap_or("base")
    }

    /// Compares with the kept layer of this target and stage that differs least.
    pub fn why_missing(&self, plan: &Plan, store: &Store) -> String {
        const MOST_NAMED: usize = 5;
        if let Some(flaw) = store.flaw(&self.key) {
            return flaw.to_owned();
        }
        let layers = store.list().into_iter().map(|listed| listed.layer);
        let changes = layers
            .filter(|layer| layer.stage == self.stage && layer.target == plan.target.name)
            .map(|layer| changed_inputs(&layer.inputs, &self.inputs))
            .min_by_key(Vec::len);
        match changes {
            None => "it has not been built".to_owned(),
            Some(mut names) => {
                if names.len() > MOST_NAMED {
                    let more = names.split_off(MOST_NAMED).len();
                    names.push(format!("{more} more"));
                }
                format!("changed: {}", names.join(", "))
            }
        }
    }
}

fn changed_inputs(old: &Parts, new: &Parts) -> Vec<String> {
    let added_or_changed = new
        .iter()
        .filter(|(name, digest)| old.get(*name) != Some(digest));
    let removed = old.iter().filter(|(name, _)| !new.contains_key(*name));
    added_or_changed
        .chain(removed)
        .map(|(name, _)| name.clone())
        .collect()
}
