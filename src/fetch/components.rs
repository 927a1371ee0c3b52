//! Fetches components, several at a time.

use super::Fetcher;
use super::registry::Pull;
use crate::components::Component;
use crate::host::parallel::side_by_side;
use crate::plan::Plan;
use crate::report::progress::Progress;
use anyhow::{Context, Result};
use serde::Serialize;
use std::sync::atomic::{AtomicBool, Ordering};

const AT_A_TIME: usize = 4;

#[derive(Clone, Serialize)]
pub struct Fetched {
    pub sha256: String,
    pub size: u64,
}

impl Fetcher {
    /// Fetches and checks all that a local guest will ask for. Returns the plan's components with
    /// their digests, and the size of it all.
    pub fn supply(&self, plan: &Plan, progress: &Progress) -> Result<(Vec<Component>, u64)> {
        let arch = plan.target.arch.as_str();
        let wanted: Vec<_> = plan
            .components
            .iter()
            .filter(|c| c.download().is_some())
            .collect();
        let fetched = each(&wanted, plan.pins.is_some(), |component, url| {
            let expected = component.sha256.as_deref();
            if !component.is_in_registry() {
                let blob = self.download(url, expected, progress)?;
                return Ok((blob.sha256, blob.size));
            }
            let mut pull = Pull::new(self, url, progress)?;
            let top = pull.top(expected)?;
            let size = pull.contents(&top, arch)?;
            Ok((top.sha256, size))
        })?;
        let mut components = plan.components.clone();
        let wanted = components.iter_mut().filter(|c| c.download().is_some());
        for (component, fetched) in wanted.zip(&fetched) {
            component.sha256 = Some(fetched.sha256.clone());
        }
        Ok((components, fetched.iter().map(|one| one.size).sum()))
    }

    /// What each source gives now. Of an image, only the manifest is fetched.
    pub fn inspect(&self, components: &[&Component], progress: &Progress) -> Result<Vec<Fetched>> {
        each(components, false, |component, url| {
            let expected = component.sha256.as_deref();
            let blob = match component.is_in_registry() {
                true => Pull::new(self, url, progress)?.top(expected)?,
                false if expected.is_none() => self.download(url, None, progress)?,
                false => self.download_now(url, expected, None, progress)?,
            };
            Ok((blob.sha256, blob.size))
        })
    }
}

/// In the order of `components`. After a failure no more are started, unless the error `lists_all`.
fn each(
    components: &[&Component],
    lists_all: bool,
    fetch: impl Fn(&Component, &str) -> Result<(String, u64)> + Sync,
) -> Result<Vec<Fetched>> {
    let has_failed = AtomicBool::new(false);
    let results = side_by_side(components, AT_A_TIME, |component| {
        if has_failed.load(Ordering::Relaxed) && !lists_all {
            return None;
        }
        let result = fetch(component, component.download().unwrap_or_default());
        has_failed.fetch_or(result.is_err(), Ordering::Relaxed);
        let fetched = result.map(|(sha256, size)| Fetched { sha256, size });
        Some(fetched.with_context(|| component.label()))
    });
    let failures = results.iter().flatten().filter_map(|it| it.as_ref().err());
    let failures = Vec::from_iter(failures.map(|error| format!("{error:#}")));
    if lists_all && !failures.is_empty() {
        crate::host::cancel::check()?;
        anyhow::bail!(
            "these cannot be had as they are pinned:\n  {}\nbuild from a folder that `vhd fetch --into` kept, \
             or take what is there now with `--let-go`",
            failures.join("\n  ")
        );
    }
    results.into_iter().flatten().collect()
}
