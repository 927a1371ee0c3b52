//! Asks a scanner about a subject, and finds out whether its silence means anything.

use super::outcome::Finding;
use super::policy::Policy;
use super::scanner::{Answer, Match, Scanner};
use super::subject::Subject;
use crate::image::inventory::Package;
use crate::image::sbom::packages::{self, Source};
use crate::image::sbom::{Entry, Sbom, go};
use crate::report::Problem;
use anyhow::Result;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

pub const GO: &str = "golang";

pub struct Found {
    pub findings: Vec<Finding>,
    pub scanner_version: String,
    pub os_has_ended: bool,
}

/// What the database has no advisory for, in any version.
pub struct Unknown {
    pub os: bool,
    /// Source packages.
    pub kernels: Vec<String>,
    pub go: bool,
}

/// What an entry of the scanner's SBOM stands for.
struct Asked<'a> {
    entry: Entry,
    version: &'a str,
    ecosystem: &'a str,
    source: &'a str,
}

pub fn find(subject: &Subject, scanner: &Scanner, policy: &Policy<'_>) -> Result<Found> {
    let (mut asked, mut without_epochs) = (Vec::new(), Vec::new());
    for (package, source) in &subject.packages {
        let about = |entry| Asked {
            entry,
            version: &package.version,
            ecosystem: &package.format,
            source: &source.name,
        };
        asked.push(about(packages::entry(package, source, &subject.system)?));
        let plain = [&package.version, &source.version].map(|it| without_epoch(it));
        if policy.lacks_epochs(&subject.system.id) && plain != [&package.version, &source.version] {
            without_epochs.push(about(renumbered(subject, package, source, plain)?));
        }
    }
    asked.extend(subject.modules.iter().map(|module| Asked {
        entry: module.clone(),
        version: &module.version,
        ecosystem: GO,
        source: &module.name,
    }));
    let mut found = find_among(subject, scanner, &asked)?;
    // An epoch puts a package above every fix that lacks one. This takes a run of its own,
    // since trivy would take the two forms for one package.
    let has_epoch = |fix: &String| fix.split_once(':').is_some_and(|(epoch, _)| epoch != "0");
    let more = find_among(subject, scanner, &without_epochs)?
        .findings
        .into_iter();
    found
        .findings
        .extend(more.filter(|it| !it.fixed.as_ref().is_some_and(has_epoch)));
    found.findings = merged(found.findings);
    Ok(found)
}

fn find_among(subject: &Subject, scanner: &Scanner, asked: &[Asked<'_>]) -> Result<Found> {
    let answer = ask(
        subject,
        scanner,
        asked.iter().map(|it| it.entry.clone()).collect(),
    )?;
    let asked = BTreeMap::from_iter(asked.iter().map(|it| (&it.entry.id, it)));
    let mut findings = Vec::new();
    for found in answer.matches {
        let Some(asked) = asked.get(&found.entry) else {
            let (name, entry) = (scanner.kind.name, found.entry);
            let message = format!("`{name}` answered about `{entry}`, which it was not given");
            return Err(Problem::new(message).help("upgrade the scanner").into());
        };
        findings.push(finding(found, asked));
    }
    Ok(Found {
        findings,
        scanner_version: answer.version,
        os_has_ended: answer.os_has_ended,
    })
}

/// A scanner is as silent about an OS that it does not know as about one that is clean. So where
/// nothing was found, it is asked again with the lowest versions, which any advisory matches.
pub fn unknown(subject: &Subject, scanner: &Scanner, findings: &[Finding]) -> Result<Unknown> {
    let (of_go, of_os): (Vec<_>, Vec<_>) = findings.iter().partition(|it| it.ecosystem == GO);
    let mut known = BTreeSet::from_iter(of_os.iter().map(|it| it.source.as_str()));
    let (mut entries, mut sources) = (Vec::new(), BTreeMap::new());
    for (package, source) in &subject.packages {
        if known.is_empty() || (is_kernel(package) && !known.contains(&*source.name)) {
            let entry = renumbered(subject, package, source, ["0-0"; 2])?;
            sources.insert(entry.id.clone(), source.name.as_str());
            entries.push(entry);
        }
    }
    for module in subject.modules.iter().filter(|_| of_go.is_empty()) {
        entries.push(go::entry(&module.name, "v0.0.1", [])?);
    }
    let mut knows_go = !of_go.is_empty();
    for found in ask(subject, scanner, entries)?.matches {
        knows_go |= !sources.contains_key(&found.entry);
        known.extend(sources.get(&found.entry));
    }
    let kernels = subject.packages.iter().filter(|(it, _)| is_kernel(it));
    let kernels = kernels.map(|(_, source)| source.name.clone());
    Ok(Unknown {
        os: known.is_empty(),
        kernels: kernels.filter(|it| !known.contains(&**it)).collect(),
        go: !knows_go && !subject.modules.is_empty(),
    })
}

fn ask(subject: &Subject, scanner: &Scanner, entries: Vec<Entry>) -> Result<Answer> {
    match entries.is_empty() {
        true => Ok(Answer::default()),
        false => scanner.scan(&Sbom::of(&subject.system, entries, "image", "0")),
    }
}

/// `versions` are those of the package and of its source.
fn renumbered(
    subject: &Subject,
    package: &Package,
    source: &Source,
    versions: [&str; 2],
) -> Result<Entry> {
    let (mut package, mut source) = (package.clone(), source.clone());
    [package.version, source.version] = versions.map(str::to_owned);
    package.source_version = None;
    if package.format == "rpm" {
        package.source = format!("{}-{}.src.rpm", source.name, source.version);
    }
    packages::entry(&package, &source, &subject.system)
}

fn without_epoch(version: &str) -> &str {
    version.split_once(':').map_or(version, |(_, rest)| rest)
}

fn is_kernel(package: &Package) -> bool {
    let release = package
        .name
        .strip_prefix("linux-image-")
        .unwrap_or_default();
    package.name == "kernel"
        || release
            .trim_start_matches("unsigned-")
            .starts_with(|it: char| it.is_ascii_digit())
}

/// It goes by its CVE, if it has just one, so that both scanners name it alike.
fn finding(found: Match, asked: &Asked<'_>) -> Finding {
    let mut names = BTreeSet::from_iter(found.aliases);
    names.insert(found.id.clone());
    let id = match Vec::from_iter(names.iter().filter(|it| it.starts_with("CVE-")))[..] {
        [only] => only.clone(),
        _ => found.id,
    };
    names.remove(&id);
    Finding {
        id,
        aliases: names.into_iter().collect(),
        package: asked.entry.name.clone(),
        version: asked.version.to_owned(),
        severity: found.severity,
        fixed: found.fixed,
        ecosystem: asked.ecosystem.to_owned(),
        source: asked.source.to_owned(),
        paths: asked.entry.paths().into_iter().map(str::to_owned).collect(),
        url: found.url,
        new: None,
        fails: false,
        exception: None,
    }
}

/// Two sources may tell of one flaw. The higher severity counts, and a fix that either knows.
fn merged(mut findings: Vec<Finding>) -> Vec<Finding> {
    let key = |it: &Finding| (it.id.clone(), it.package.clone(), it.version.clone());
    findings.sort_by_cached_key(|it| (key(it), Reverse(it.severity), it.fixed.clone()));
    findings.dedup_by(|other, kept| {
        let is_same = key(other) == key(kept);
        if is_same {
            kept.fixed = kept.fixed.take().or(other.fixed.take());
            other.aliases.retain(|it| !kept.aliases.contains(it));
            kept.aliases.append(&mut other.aliases);
        }
        is_same
    });
    findings.sort_by_key(|it| Reverse(it.severity));
    findings
}
