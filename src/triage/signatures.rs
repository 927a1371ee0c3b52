//! `vhdbuilder/failures.toml`: the known ways in which a build fails.

use crate::report::{Problem, Source};
use crate::workspace::Workspace;
use crate::workspace::document::explain;
use crate::workspace::tree::Tree;
use anyhow::Result;
use regex::Regex;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use toml::Spanned;

const FILE: &str = "vhdbuilder/failures.toml";
const FORMAT: i64 = 1;

/// The part of a build that was under way.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Init,
    Auth,
    Deploy,
    Connect,
    Provision,
    Capture,
    Publish,
}

/// Whether another attempt can succeed.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Retry {
    Yes,
    Later,
    Once,
    FreshVm,
    AfterLogin,
    CheckFirst,
    No,
}

/// In the order that they are tried on a line.
pub struct Signatures(pub(super) Vec<Signature>);

pub(super) struct Signature {
    pub id: String,
    pub pattern: Regex,
    pub recovered: Option<Regex>,
    pub stage: Option<Stage>,
    pub only_in_stage: bool,
    pub retry: Retry,
    pub cause: String,
    pub remedy: String,
}

#[derive(Deserialize)]
struct Header {
    format: Spanned<i64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "format")]
    _read_as_header: i64,
    #[serde(default)]
    failure: Vec<WrittenSignature>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenSignature {
    id: Spanned<String>,
    pattern: Spanned<String>,
    recovered: Option<Spanned<String>>,
    stage: Option<Stage>,
    #[serde(default)]
    only_in_stage: bool,
    retry: Retry,
    cause: String,
    remedy: String,
}

impl Signatures {
    pub fn builtin() -> Result<Self> {
        Ok(Self(parse(&Tree::Builtin.text(FILE)?)?))
    }

    /// The workspace's own, then those of builtin that it has not replaced.
    pub fn load(workspace: &Workspace) -> Result<Self> {
        let mut signatures = match workspace.tree_with(FILE) {
            Some(own @ Tree::Folder(_)) => parse(&own.text(FILE)?)?,
            _ => Vec::new(),
        };
        let mut inherited = Self::builtin()?.0;
        inherited.retain(|builtin| signatures.iter().all(|own| own.id != builtin.id));
        signatures.extend(inherited);
        Ok(Self(signatures))
    }
}

fn parse(source: &Arc<Source>) -> Result<Vec<Signature>, Problem> {
    let explained = |error| explain(&error, source);
    let Header { format } = toml::from_str(&source.text).map_err(explained)?;
    if *format.get_ref() != FORMAT {
        let problem = Problem::new(format!("this `vhd` reads only format {FORMAT}"));
        return Err(problem.at(&source.at(format.span())).help("upgrade `vhd`"));
    }
    let written: Written = toml::from_str(&source.text).map_err(explained)?;
    let mut signatures: Vec<Signature> = Vec::new();
    for entry in written.failure {
        let id = entry.id.get_ref();
        let refuse =
            |why: &str| Problem::new(format!("`{id}` {why}")).at(&source.at(entry.id.span()));
        if signatures.iter().any(|earlier| earlier.id == *id) {
            return Err(refuse("is there twice").help("join the patterns with `|`"));
        }
        if entry.only_in_stage && entry.stage.is_none() {
            return Err(refuse("has `only_in_stage` but no `stage`").help("add its `stage`"));
        }
        let recovered = entry.recovered.map(|pattern| compile(&pattern, source));
        signatures.push(Signature {
            id: id.clone(),
            pattern: compile(&entry.pattern, source)?,
            recovered: recovered.transpose()?,
            stage: entry.stage,
            only_in_stage: entry.only_in_stage,
            retry: entry.retry,
            cause: entry.cause,
            remedy: entry.remedy,
        });
    }
    Ok(signatures)
}

fn compile(pattern: &Spanned<String>, source: &Arc<Source>) -> Result<Regex, Problem> {
    let problem = match Regex::new(pattern.get_ref()) {
        Ok(regex) if !regex.is_match("") => return Ok(regex),
        Ok(_) => Problem::new("this pattern matches an empty line").help("look for a stray `|`"),
        Err(error) => Problem::new("this is not a regular expression").help(error.to_string()),
    };
    Err(problem.at(&source.at(pattern.span())))
}
