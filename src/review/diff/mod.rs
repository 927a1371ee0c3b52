//! `vhd diff`: what changed between two revisions, component lists, builds or tests.

mod builds;
mod changes;
mod compatibility;
mod growth;
mod inventory;
pub mod measures;
mod pairing;
mod risk;
mod sections;
pub mod side;
mod version;

use super::affected::{self, Difference, Plans};
use super::policy::Policy;
use super::targets;
use crate::components::Catalog;
use crate::components::lock::Lock;
use crate::plan::matrix::Matrix;
use crate::plan::{Plan, components};
use crate::report::Problem;
use crate::workspace::Workspace;
use anyhow::{Context, Result};
use inventory::Inventory;
use measures::{Limits, Measure};
use serde::Serialize;
use side::Side;
use std::collections::BTreeMap;

#[derive(Default, Serialize)]
pub struct Report {
    changes: Vec<changes::Change>,
    plans: Vec<PlanChange>,
    compatibility: Vec<compatibility::Break>,
    os_packages: Vec<builds::PackageChange>,
    measures: Vec<Measure>,
    growth: Vec<growth::Growth>,
    notes: Vec<String>,
    /// Any of these fails the command.
    pub errors: Vec<String>,
    /// All that were compared.
    #[serde(skip)]
    targets: Vec<String>,
}

#[derive(Serialize)]
struct PlanChange {
    #[serde(flatten)]
    difference: Difference,
    targets: Vec<String>,
}

/// `current` gives the targets for bare files, and the `[review]` table unless `new` has its own.
pub fn compare(old: &Side, new: &Side, current: &Matrix<'_>, limits: &Limits) -> Result<Report> {
    let mut report = Report::default();
    match (old, new) {
        (Side::Workspace { workspace: old, .. }, Side::Workspace { workspace: new, .. }) => {
            report.add_workspaces(old, new)?;
        }
        (Side::Catalog(old), Side::Catalog(new)) => {
            let policy = Policy::of(current.workspace)?;
            let (old, new) = (stock(current, old, &policy)?, stock(current, new, &policy)?);
            report.add_components(&old, &new, &policy);
        }
        (Side::Image(old), Side::Image(new)) => report.add_builds(old, new, current)?,
        (Side::Test(old), Side::Test(new)) => report.add_tests(old, new),
        _ => {
            let (old, new) = (old.description(), new.description());
            let problem = Problem::new(format!("cannot compare {old} with {new}"));
            return Err(problem.help("give two of a kind").into());
        }
    }
    report.errors.extend(limits.exceeded(&report.measures)?);
    Ok(report)
}

impl Report {
    fn add_components(&mut self, old: &Inventory, new: &Inventory, policy: &Policy) {
        self.targets = new.iter().map(|(name, _)| name.clone()).collect();
        self.changes = changes::between(old, new);
        for change in &mut self.changes {
            risk::assess(change, policy);
        }
        for (sentence, targets) in changes::lost_requests(old, new, policy) {
            self.errors.push(format!(
                "{sentence} of {}",
                targets::summary(&targets, &self.targets)
            ));
        }
    }

    fn add_workspaces(&mut self, old: &Workspace, new: &Workspace) -> Result<()> {
        let policy = Policy::of(new)?;
        let (old_plans, old_stock) = survey(old, &policy).context("on the old side")?;
        let (new_plans, new_stock) = survey(new, &policy)?;
        self.add_components(&old_stock, &new_stock, &policy);
        let added_targets = self.targets.clone();
        let removed = old_stock.into_iter().map(|(name, _)| name);
        self.targets
            .extend(removed.filter(|name| !added_targets.contains(name)));

        let mut by_difference: BTreeMap<Difference, Vec<String>> = BTreeMap::new();
        for target in &self.targets {
            let none = Plans::new();
            let [before, after] =
                [&old_plans, &new_plans].map(|plans| plans.get(target).unwrap_or(&none));
            // `changes` says more about components.
            for difference in affected::differences(before, after)?
                .into_iter()
                .filter(|found| found.what != "component")
            {
                by_difference
                    .entry(difference)
                    .or_default()
                    .push(target.clone());
            }
        }
        let plans = by_difference
            .into_iter()
            .map(|(difference, targets)| PlanChange {
                difference,
                targets,
            });
        self.plans = plans.collect();

        let on_azure = |plans: BTreeMap<String, Plans>| -> Vec<Plan> {
            let firsts = plans
                .into_values()
                .flatten()
                .filter(|(way, _)| way.is_none());
            firsts.map(|(_, plan)| plan).collect()
        };
        self.compatibility =
            compatibility::breaks(old, &on_azure(old_plans), new, &on_azure(new_plans))?;
        Ok(())
    }
}

/// The plans of each target, and what each holds.
fn survey(workspace: &Workspace, policy: &Policy) -> Result<(BTreeMap<String, Plans>, Inventory)> {
    let matrix = crate::builder::matrix(workspace)?;
    let mut plans = BTreeMap::new();
    for row in &matrix.rows {
        plans.insert(
            row.target.name.clone(),
            affected::plans(&matrix, &row.target)?,
        );
    }
    Ok((
        plans,
        stock(&matrix, &components::catalog(workspace)?, policy)?,
    ))
}

fn stock(matrix: &Matrix<'_>, catalog: &Catalog, policy: &Policy) -> Result<Inventory> {
    let lock = Lock::read(matrix.workspace)?.unwrap_or_default();
    let mut stock = Inventory::new();
    for target in matrix.rows.iter().map(|row| &row.target) {
        let mut found =
            components::select(matrix.workspace, catalog, target, matrix.release_builder)?;
        lock.apply(&mut found);
        stock.push((
            target.name.clone(),
            inventory::of_components(&found, &target.os, &lock, policy),
        ));
    }
    Ok(stock)
}
