//! Turns another tool's checkout into a workspace. Nothing of the checkout is ever run.

mod agentbaker;
mod checkout;
mod findings;
mod image;
mod local_base;
mod sequence;
mod shell;
mod write;

use crate::plan::matrix::Row;
use anyhow::Result;
use checkout::Checkout;
pub use findings::Finding;
use findings::Findings;
use serde::Serialize;
use std::path::Path;

#[derive(Serialize)]
pub struct Report {
    pub targets: Vec<Row>,
    pub findings: Vec<Finding>,
}

pub fn agentbaker(checkout: &Path, out: &Path) -> Result<Report> {
    let checkout = Checkout::open(checkout)?;
    write::require_free(out, &checkout)?;
    let mut findings = Findings::default();
    let mut images = agentbaker::read(&checkout, &mut findings)?;
    let borrowed = local_base::borrow(&mut images)?;
    Ok(Report {
        targets: write::workspace(out, &checkout, &images, &borrowed)?,
        findings: findings.into_sorted(),
    })
}
