//! Holds a request against `fields.toml`, which says what each of its fields means here.

use super::request::{self, Field, Request};
use crate::report::Problem;
use crate::workspace::manifest::Family;
use anyhow::Result;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

/// AKS's own downloads and pause image, for which the image's copies stand in.
const AKS: &str = r"https://(packages\.aks\.azure\.com|acs-mirror\.azureedge\.net)";
const PAUSE: &str = r"mcr\.(microsoft\.com|azure\.cn)/oss/(v2/)?kubernetes/pause:[a-z0-9.-]+";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    object: Vec<Object>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Object {
    at: Vec<String>,
    read: Vec<String>,
    inert: Vec<String>,
    refused: Vec<Refused>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Refused {
    names: Vec<String>,
    why: String,
    unless: Option<String>,
    family: Option<Family>,
    #[serde(default)]
    zero_counts: bool,
}

/// A field, and those inside it.
#[derive(Default)]
pub struct Fields {
    name: String,
    refusals: Vec<(Refused, Option<Regex>)>,
    /// By name in lower case. With none, what is inside is not looked at.
    members: BTreeMap<String, Fields>,
}

/// What the refusals depend on.
pub struct Asked<'a> {
    pub family: Family,
    pub kubernetes_version: &'a str,
}

impl Fields {
    pub fn new() -> Result<Self> {
        let table: Table = toml::from_str(include_str!("fields.toml"))?;
        let mut root = Self::default();
        for object in &table.object {
            for path in &object.at {
                let names = path.split('.').filter(|name| !name.is_empty());
                let parent = names.fold(&mut root, Self::member);
                for name in object.read.iter().chain(&object.inert) {
                    parent.member(name);
                }
                for refused in &object.refused {
                    let unless = refused.unless.as_deref().map(whole).transpose()?;
                    for name in &refused.names {
                        let refusal = (refused.clone(), unless.clone());
                        parent.member(name).refusals.push(refusal);
                    }
                }
            }
        }
        Ok(root)
    }

    fn member(&mut self, name: &str) -> &mut Self {
        let new = || Self {
            name: name.to_owned(),
            ..Self::default()
        };
        let key = name.to_ascii_lowercase();
        self.members.entry(key).or_insert_with(new)
    }

    /// From now on, the field at `path` is not refused.
    pub fn ignore(&mut self, path: &str) -> Result<(), Problem> {
        let mut field = self;
        for name in path.split('.') {
            let key = name.to_ascii_lowercase();
            if !field.members.contains_key(&key) {
                let known = field.members.values().map(|member| &member.name);
                return Err(Problem::unknown("field", name, known));
            }
            field = field.member(name);
        }
        if std::mem::take(&mut field.refusals).is_empty() {
            let problem = Problem::new(format!("`{path}` is not a field that can be ignored"));
            return Err(problem.help("name a field as its refusal does"));
        }
        Ok(())
    }

    /// Gives the request a fault for each field that is refused. Returns the fields that
    /// AgentBaker does not have, and that are not empty.
    pub fn check(&self, request: &Request, asked: &Asked<'_>) -> BTreeSet<String> {
        let mut unknown = BTreeSet::new();
        self.check_at(&request.at(""), asked, &mut unknown);
        unknown
    }

    fn check_at(&self, field: &Field<'_>, asked: &Asked<'_>, unknown: &mut BTreeSet<String>) {
        for (refused, unless) in &self.refusals {
            let passes = |unless: &Regex| unless.is_match(&asked.spell(field.value));
            if refused.family.is_none_or(|family| family == asked.family)
                && !is_empty(field.value, refused.zero_counts)
                && !unless.as_ref().is_some_and(passes)
            {
                field.refuse(&refused.why);
            }
        }
        if self.members.is_empty() {
            return;
        }
        for (key, value) in field.object().into_iter().flatten() {
            match self.members.get(&key.to_ascii_lowercase()) {
                Some(member) if member.refusals.is_empty() && member.members.is_empty() => {}
                Some(member) => member.check_at(&field.named(&member.name, value), asked, unknown),
                None if is_empty(value, false) => {}
                None if request::may_be_shown(key) => {
                    _ = unknown.insert(field.named(key, value).path)
                }
                None => _ = unknown.insert(field.named("...", value).path),
            }
        }
    }
}

impl Asked<'_> {
    /// As `unless` sees it.
    fn spell(&self, value: &Value) -> String {
        match (value.as_str(), self.kubernetes_version) {
            (Some(text), "") => text.to_owned(),
            (Some(text), version) => text.replace(version, "VERSION"),
            (None, _) => value.to_string(),
        }
    }
}

pub fn is_usual_pause_image(reference: &str) -> bool {
    static USUAL: LazyLock<Option<Regex>> = LazyLock::new(|| whole(PAUSE).ok());
    USUAL.as_ref().is_some_and(|it| it.is_match(reference))
}

fn whole(pattern: &str) -> Result<Regex, regex::Error> {
    let pattern = pattern.replace("<aks>", AKS).replace("<pause>", PAUSE);
    Regex::new(&format!("(?i)^(?:{pattern})$"))
}

fn is_empty(value: &Value, zero_counts: bool) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(is_true) => !is_true && !zero_counts,
        Value::Number(number) => number.as_f64() == Some(0.0) && !zero_counts,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.iter().all(|item| is_empty(item, zero_counts)),
        Value::Object(members) => members.values().all(|it| is_empty(it, zero_counts)),
    }
}
