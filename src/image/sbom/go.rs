//! The Go modules in components' programs: one entry for each version, with where it was found.

use super::Entry;
use crate::image::inventory::GoModule;
use crate::report::pattern;
use anyhow::Result;
use packageurl::PackageUrl;
use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

/// Scanners take it for `library`, which to every release of `vhd diff` is an OS package.
pub const KIND: &str = "framework";
pub const STANDARD_LIBRARY: &str = "stdlib";

static RELEASE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(?:\d+:)?(?:v|go)?(\d+\.\d+)(\.\d+)?(?:[-~]?((?:alpha|beta|rc)\.?\d+))?")
});
/// What Go makes up for a commit that has no tag.
static PSEUDO_VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\d{14}-[0-9a-f]{12}"));

/// A component's or Go's own version, as a module's: without an epoch or a packager's revision.
pub fn release(version: &str) -> Option<String> {
    let found = RELEASE.captures(version)?;
    let patch = found.get(2).map_or(".0", |it| it.as_str());
    let early = found.get(3).map(|it| format!("-{}", it.as_str()));
    Some(format!(
        "v{}{patch}{}",
        &found[1],
        early.unwrap_or_default()
    ))
}

pub(super) fn entries(modules: &[GoModule]) -> Result<Vec<Entry>> {
    let mut programs: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
    for module in modules {
        let version = version_of(module, modules).unwrap_or_default();
        let key = (&module.name, version);
        programs.entry(key).or_default().insert(&module.program);
    }
    let entries = programs.into_iter();
    (entries.map(|((name, version), paths)| entry(name, &version, paths))).collect()
}

/// Most programs do not know their own version. It is their component's, unless that holds
/// the programs of several such modules.
fn version_of(module: &GoModule, all: &[GoModule]) -> Option<String> {
    if module.name == STANDARD_LIBRARY {
        return release(&module.version);
    }
    if !lacks_own_version(module) {
        let version = module.version.trim_end_matches("+dirty");
        return version.starts_with('v').then(|| version.to_owned());
    }
    let is_rival = |it: &GoModule| {
        it.component == module.component
            && it.component_version == module.component_version
            && it.name != module.name
            && lacks_own_version(it)
    };
    release(&module.component_version).filter(|_| !all.iter().any(is_rival))
}

fn lacks_own_version(module: &GoModule) -> bool {
    module.is_main && (!module.version.starts_with('v') || PSEUDO_VERSION.is_match(&module.version))
}

/// `version` is empty if it is not known.
pub fn entry<'a>(
    name: &str,
    version: &str,
    paths: impl IntoIterator<Item = &'a str>,
) -> Result<Entry> {
    let (namespace, last) = name.rsplit_once('/').unwrap_or(("", name));
    let mut purl = PackageUrl::new("golang", last)?;
    if !namespace.is_empty() {
        purl.with_namespace(namespace)?;
    }
    if !version.is_empty() {
        purl.with_version(version)?;
    }
    // grype knows the standard library's advisories by this name.
    let number = version
        .strip_prefix('v')
        .filter(|_| name == STANDARD_LIBRARY);
    Ok(Entry {
        // A purl loses the letter case that tells two modules apart.
        id: format!("go:{name}@{version}"),
        cpe: number.map(|it| format!("cpe:2.3:a:golang:go:{it}:-:*:*:*:*:*:*")),
        ..Entry::new(KIND, name, version)
            .found_at(paths)
            .with_purl(purl, &[])?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_loses_what_a_packager_added() {
        for (given, expected) in [
            ("1.34.10-ubuntu22.04u1", Some("v1.34.10")),
            ("2:1.6.20~ds1-1+deb12u3", Some("v1.6.20")),
            ("1.35.0~rc.1-1.azl3", Some("v1.35.0-rc.1")),
            ("go1.22.3 X:boringcrypto", Some("v1.22.3")),
            ("go1.20", Some("v1.20.0")),
            ("go1.26rc1", Some("v1.26.0-rc1")),
            ("latest", None),
        ] {
            assert_eq!(release(given).as_deref(), expected, "{given}");
        }
    }
}
