//! The disk that a local build starts from: bootstrapped Debian, or a cloud image.

use super::store::{self, Layer, Store};
use super::{bootstrap, cloud_image};
use crate::components::shown;
use crate::fetch::Fetcher;
use crate::host::{digest, sparse};
use crate::packer::journal::Journal;
use crate::plan::Plan;
use crate::plan::pins::Pins;
use crate::report::Problem;
use crate::workspace::node::CustomData;
use anyhow::Result;
use chrono::{TimeDelta, Utc};
use std::collections::BTreeMap;
use std::path::Path;

/// For a base that no checksum pins.
const LIFETIME: TimeDelta = TimeDelta::days(7);

const PINS: &str = "pinned packages";

type Inputs = BTreeMap<String, String>;

pub fn inputs(plan: &Plan) -> Result<Inputs> {
    let local = &plan.settings.local;
    let recipe = match local.image.source() {
        Some(_) => digest::of_value(&local.image)?,
        None => {
            let machine = (plan.target.arch, plan.target.generation);
            let scripts = (&plan.bootstrap_script, bootstrap::SCRIPTS);
            digest::of_value(&(&local.bootstrap, machine, scripts))?
        }
    };
    let size = plan.settings.disk_gb.to_string();
    let mut inputs = BTreeMap::from([("base".to_owned(), recipe), ("disk size".to_owned(), size)]);
    if let (None, Some(snapshot)) = (local.image.source(), &plan.network.apt_snapshot) {
        inputs.insert("apt snapshot".to_owned(), snapshot.clone());
    }
    if let (None, Some(pins)) = (local.image.source(), pins_of_base(plan)) {
        inputs.insert(PINS.to_owned(), digest::of_value(pins)?);
    }
    // Only a base that is made now shows what it downloads.
    if let Some(folder) = &plan.network.keep_in {
        inputs.insert("kept folder".to_owned(), digest::of_value(folder)?);
    }
    Ok(inputs)
}

fn pins_of_base(plan: &Plan) -> Option<&Pins> {
    plan.pins.as_ref().filter(|pins| pins.base.is_some())
}

/// Copies the very base that is pinned, if the cache still has it.
fn copy_pinned(plan: &Plan, inputs: &Inputs, disk: &Path) -> Result<Option<Layer>> {
    let Some(wanted) = pins_of_base(plan).and_then(|pins| pins.base.as_ref()) else {
        return Ok(None);
    };
    let unpinned = |inputs: &Inputs| {
        let mut inputs = inputs.clone();
        inputs.remove(PINS);
        inputs
    };
    let store = Store::open()?;
    let mut layers = store.list().into_iter().map(|listed| listed.layer);
    let same = layers.find(|it| it.base == *wanted && unpinned(&it.inputs) == unpinned(inputs));
    match same.and_then(|layer| store.find(&layer.key)) {
        Some(held) if held.copy_to(disk)? => Ok(Some(held.layer)),
        _ => Ok(None),
    }
}

/// Such a base is put together by its initramfs, and lets a login in only at its first boot.
pub fn has_ignition(plan: &Plan) -> bool {
    let settings = &plan.settings;
    settings.local.image.source().is_some() && settings.node.custom_data == CustomData::Ignition
}

/// The mistakes in a base's settings that can be found without reading it.
pub fn check(plan: &Plan, root: &Path) -> Result<(), Problem> {
    let image = &plan.settings.local.image;
    let key = cloud_image::key(plan);
    if let Some(path) = image
        .path
        .as_ref()
        .filter(|path| !root.join(path).is_file())
    {
        return Err(plan.problem_with(key, format!("the base image `{path}` does not exist")));
    }
    match (image.source(), &image.sha256) {
        (Some(source), None) if image.path.is_some() || image.checksums_url.is_none() => {
            let problem = plan.problem_with(
                key,
                format!("the base image `{}` has no checksum", shown(source)),
            );
            Err(problem.help("set `local.image.sha256`"))
        }
        (_, Some(sum)) if sum.len() != 64 || hex::decode(sum).is_err() => {
            Err(plan.problem_with("local.image.sha256", "a SHA-256 is 64 hexadecimal digits"))
        }
        _ => Ok(()),
    }
}

pub fn make(plan: &Plan, root: &Path, fetcher: &Fetcher, journal: &Journal) -> Result<()> {
    let inputs = inputs(plan)?;
    let image = &plan.settings.local.image;
    Store::open()?.add(|disk| {
        let base = match image.source() {
            Some(source) => cloud_image::convert(plan, source, root, fetcher, journal, disk)?,
            None => match copy_pinned(plan, &inputs, disk)? {
                Some(same) => {
                    *journal.trace() = same.trace;
                    same.base
                }
                None => bootstrap::make(plan, fetcher, journal, disk)?,
            },
        };
        let is_pinned = image.source().is_some() && image.sha256.is_some();
        let layer = Layer {
            format: store::FORMAT,
            key: digest::of_value(&inputs)?,
            target: plan.target.name.clone(),
            stage: None,
            inputs,
            made_at: Utc::now(),
            expires_at: (!is_pinned).then(|| Utc::now() + LIFETIME),
            base,
            trace: journal.trace().clone(),
            checksum: None,
        };
        Ok((layer, sparse::checksum(disk)?))
    })
}
