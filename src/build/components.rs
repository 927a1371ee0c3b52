//! Components in a build: fetched before a local guest starts, and recorded after any.

use super::Work;
use super::output::Made;
use crate::components::{Component, shown};
use crate::fetch::Fetcher;
use crate::host::{digest, files};
use crate::image::inventory::Inventory;
use crate::image::record::{ComponentUsed, Output};
use crate::image::sbom::{self, Sbom};
use crate::packer::recipe::INVENTORY;
use crate::plan::Plan;
use anyhow::Result;

pub fn fetch(work: &Work<'_>, plan: &mut Plan) -> Result<()> {
    if !plan.builder.is_local() || plan.components.iter().all(|c| c.download().is_none()) {
        return Ok(());
    }
    let fetcher = Fetcher::new(&plan.network, work.options.offline)?;
    let supply = || fetcher.supply(plan, &work.journal.progress);
    work.journal.task("fetch the components", supply).map(drop)
}

/// Turns the guest's inventory into the SBOM among the outputs.
pub fn write_sbom(work: &Work<'_>, plan: &Plan, made: &mut Made) -> Result<Inventory> {
    let bytes = fs_err::read(made.records.join(INVENTORY))?;
    let inventory = Inventory::parse(&files::decode_text(&bytes, INVENTORY)?.text)?;
    let sbom = Sbom::new(&inventory, &plan.target.name, work.job.version.as_str())?;
    let text = serde_json::to_string_pretty(&sbom)? + "\n";
    files::write_atomically(&work.result.join(sbom::FILE_NAME), &text)?;
    let output = Output {
        sha256: digest::of_bytes(&text),
        size: text.len() as u64,
    };
    made.outputs.insert(sbom::FILE_NAME.to_owned(), output);
    Ok(inventory)
}

pub fn used(plan: &Plan) -> Vec<ComponentUsed> {
    let describe = |component: &Component| ComponentUsed {
        name: component.name.clone(),
        version: component.version.clone(),
        placement: component.placement,
        source: match &component.local {
            Some(file) => Some(file.path.clone()),
            None => component.url.as_deref().map(shown),
        },
        sha256: component.sha256.clone(),
        local: component
            .local
            .as_ref()
            .is_some_and(|file| !file.is_in_workspace),
    };
    plan.components.iter().map(describe).collect()
}
