//! Files of the host that stand in for downloads: `--local` and `VHD_LOCAL`.

use crate::components::{Component, Kind, LocalFile, architecture, archive};
use crate::plan::{Capabilities, Plan};
use crate::report::Problem;
use crate::workspace::content::{Content, Reading};
use anyhow::{Context, Result};
use std::path::Path;

/// `NAME[@VERSION]=PATH`.
#[derive(Clone, Debug)]
pub struct Given {
    pub name: String,
    version: Option<String>,
    pub path: String,
    /// From the command line. An entry of `VHD_LOCAL` is used only where it clearly fits.
    pub is_explicit: bool,
}

impl Given {
    /// Those of `variable` come first, so that `flags` win.
    pub fn parse_all(flags: &[String], variable: Option<&str>) -> Result<Vec<Self>, Problem> {
        let lines = variable.unwrap_or_default().lines().map(str::trim);
        let lines = lines
            .filter(|line| !line.is_empty())
            .map(|line| (line, false));
        let entries = lines.chain(flags.iter().map(|flag| (flag.as_str(), true)));
        entries
            .map(|(text, is_explicit)| Self::parse(text, is_explicit))
            .collect()
    }

    fn fits(&self, components: &[Component], builder: &Capabilities) -> bool {
        let named: Vec<_> = components.iter().filter(|c| c.name == self.name).collect();
        let Some(first) = named.first() else {
            return false;
        };
        let is_clear = match &self.version {
            Some(version) => named.iter().any(|c| c.has_version(version)),
            None => named.len() == 1 || first.kind == Kind::Image,
        };
        let is_own = first.local.as_ref().is_some_and(|it| it.is_in_workspace);
        self.is_explicit || (builder.makes_disk && is_clear && !is_own)
    }

    fn parse(text: &str, is_explicit: bool) -> Result<Self, Problem> {
        let parts = text.split_once('=');
        let Some((named, path)) = parts.filter(|(a, b)| !a.is_empty() && !b.is_empty()) else {
            let place = if is_explicit { "--local" } else { "VHD_LOCAL" };
            return Err(Problem::new(format!(
                "`{text}` in `{place}` is not `NAME=PATH`"
            )));
        };
        let (name, version) = named
            .split_once('@')
            .map_or((named, None), |(n, v)| (n, Some(v)));
        Ok(Self {
            name: name.to_owned(),
            version: version.map(str::to_owned),
            path: path.to_owned(),
            is_explicit,
        })
    }
}

/// `known` are the names that any target may have.
pub(super) fn apply(
    given: &[Given],
    known: &[String],
    plan: &Plan,
    components: &mut Vec<Component>,
) -> Result<()> {
    for (index, entry) in given.iter().enumerate() {
        let is_overruled = given[index + 1..].iter().any(|later| {
            let covers = later.version.is_none() || later.version == entry.version;
            later.name == entry.name && (covers || (later.is_explicit && !entry.is_explicit))
        });
        if !is_overruled && entry.fits(components, plan.builder) {
            let content =
                Content::read_file(&entry.path, Path::new(&entry.path), Reading::Verbatim);
            let substitute = Substitute {
                content: content
                    .with_context(|| format!("cannot read the local `{}`", entry.name))?,
                name: entry.name.clone(),
                version: entry.version.clone(),
                path: entry.path.clone(),
                is_in_workspace: false,
            };
            let target = &plan.target;
            match architecture::of_file(Path::new(&entry.path))? {
                Some(found) if found != target.arch.as_str() && entry.is_explicit => {
                    let (path, name) = (&entry.path, &target.name);
                    return Err(Problem::new(format!(
                        "`{path}` is for {found}, and so not for `{name}`"
                    ))
                    .into());
                }
                Some(found) if found != target.arch.as_str() => {}
                _ => substitute.apply(components)?,
            }
        } else if entry.is_explicit && !known.contains(&entry.name) {
            return Err(Problem::unknown("component", &entry.name, known).into());
        }
    }
    Ok(())
}

pub struct Substitute {
    pub name: String,
    pub version: Option<String>,
    pub path: String,
    pub is_in_workspace: bool,
    pub content: Content,
}

impl Substitute {
    /// An image keeps the name that its archive gives it, so that it never passes for the real one.
    pub fn apply(&self, components: &mut Vec<Component>) -> Result<()> {
        let is_named = |c: &Component| c.name == self.name;
        let is_replaced = |c: &Component| {
            let is_it = |version: &String| c.has_version(version);
            is_named(c) && self.version.as_ref().is_none_or(is_it)
        };
        let replaced = components.iter().position(is_replaced);
        let Some(at) = replaced.or_else(|| components.iter().position(is_named)) else {
            return Ok(());
        };
        let mut component = components[at].clone();
        if component.kind == Kind::Image {
            self.content.with_reader(|bytes| {
                let reference = archive::image_name(bytes, &self.path)?;
                component.version = reference.tag.clone().unwrap_or_default();
                component.url = Some(reference.to_string());
                Ok(())
            })?;
        } else if components.iter().filter(|c| is_replaced(c)).count() > 1 {
            let name = &self.name;
            return Err(
                Problem::new(format!("`{name}` has several versions, and one file"))
                    .help(format!(
                        "say which, as in `--local {name}@{}=PATH`",
                        component.upstream_version()
                    ))
                    .into(),
            );
        } else if let (None, Some(version)) = (replaced, &self.version) {
            component.version.clone_from(version);
            component.kubernetes = None;
        }
        let file_name = Path::new(&self.path).file_name().unwrap_or_default();
        component.sha256 = Some(self.content.sha256.clone());
        component.local = Some(LocalFile {
            name: file_name.to_string_lossy().into_owned(),
            path: self.path.clone(),
            is_in_workspace: self.is_in_workspace,
            content: self.content.clone(),
        });
        components.retain(|c| !is_replaced(c));
        components.insert(at, component);
        Ok(())
    }
}
