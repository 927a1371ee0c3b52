//! Reads one manifest file, and keeps the place of everything in it.

use super::condition::When;
use super::manifest::{FORMAT, Manifest};
use super::settings::Settings;
use super::tree::Tree;
use super::values::At;
use super::{Author, MANIFEST};
use crate::report::{Origin, Problem, Source};
use anyhow::Result;
use serde::de::{DeserializeOwned, IntoDeserializer};
use std::sync::Arc;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub struct Document {
    pub author: Author,
    pub source: Arc<Source>,
    pub manifest: Manifest,
    pub rules: Vec<Rule>,
}

/// One `[[set]]`.
pub struct Rule {
    pub when: Option<At<When>>,
    pub assignments: Vec<Assignment>,
}

/// One value of a `[[set]]`, such as `base.offer`.
#[derive(Clone)]
pub struct Assignment {
    pub path: Vec<String>,
    pub value: serde_json::Value,
    pub origin: Origin,
}

impl Document {
    /// `vhd.toml` and what it includes.
    pub fn load_all(tree: &Tree, author: Author) -> Result<Vec<Self>> {
        let main = Self::parse(tree.text(MANIFEST)?, author)?;
        if main.manifest.format.is_none() {
            return Err(Problem::new("the manifest does not say its format")
                .at(&main.source.at(0..0))
                .help(format!("add `format = {FORMAT}` as its first line"))
                .into());
        }
        let mut included = Vec::new();
        for path in &main.manifest.include {
            if !tree.has_file(&path.0) {
                let problem = Problem::new(format!("`{}` does not exist", path.0));
                return Err(problem.at(&main.origin(path)).into());
            }
            let document = Self::parse(tree.text(&path.0)?, author)?;
            if let Some(nested) = document.manifest.include.first() {
                let problem = Problem::new(format!("only `{MANIFEST}` may include"));
                return Err(problem.at(&document.origin(nested)).into());
            }
            included.push(document);
        }
        Ok(std::iter::once(main).chain(included).collect())
    }

    pub fn origin<T>(&self, value: &At<T>) -> Origin {
        self.source.at(value.span())
    }

    fn parse(source: Arc<Source>, author: Author) -> Result<Self, Problem> {
        let mut table = parse_table(&source)?;
        if table.get_ref().contains_key("format") {
            has_format(&source, FORMAT)?;
        }
        let rules = match table.get_mut().remove("set") {
            Some(set) => parse_rules(&set, &source)?,
            None => Vec::new(),
        };
        Ok(Self {
            author,
            manifest: decode_table(table, &source)?,
            rules,
            source: Arc::clone(&source),
        })
    }
}

/// A TOML file whose values JSON can hold.
pub fn parse_table(source: &Arc<Source>) -> Result<Spanned<DeTable<'_>>, Problem> {
    let mut table = DeTable::parse(&source.text).map_err(|error| explain(&error, source))?;
    for (_, value) in table.get_mut().iter_mut() {
        fit_for_json(value, source)?;
    }
    Ok(table)
}

/// Serde would make a table of a date, and null of `nan` and `inf`.
fn fit_for_json(value: &mut Spanned<DeValue<'_>>, source: &Arc<Source>) -> Result<(), Problem> {
    let (span, value) = (value.span(), value.get_mut());
    let fit = |inner| fit_for_json(inner, source);
    match value {
        DeValue::Datetime(date) => *value = DeValue::String(date.to_string().into()),
        DeValue::Float(number) if !number.as_str().parse().is_ok_and(f64::is_finite) => {
            let problem = Problem::new("expected a finite number").at(&source.at(span));
            return Err(problem.help("if it is text, put it in quotes"));
        }
        DeValue::Array(items) => items.iter_mut().try_for_each(fit)?,
        DeValue::Table(table) => table.iter_mut().map(|(_, inner)| inner).try_for_each(fit)?,
        _ => {}
    }
    Ok(())
}

pub fn decode_table<T: DeserializeOwned>(
    table: Spanned<DeTable<'_>>,
    source: &Arc<Source>,
) -> Result<T, Problem> {
    decode(
        Spanned::new(table.span(), DeValue::Table(table.into_inner())),
        source,
    )
}

fn parse_rules(set: &Spanned<DeValue<'_>>, source: &Arc<Source>) -> Result<Vec<Rule>, Problem> {
    let misshapen = || Problem::new("write each rule as `[[set]]`").at(&source.at(set.span()));
    let mut rules = Vec::new();
    for rule in set.get_ref().as_array().ok_or_else(misshapen)? {
        let mut table = rule.get_ref().as_table().ok_or_else(misshapen)?.clone();
        let when = table.remove("when").map(|when| decode(when, source));
        let settings = Spanned::new(rule.span(), DeValue::Table(table));
        decode::<Settings>(settings.clone(), source)?;
        rules.push(Rule {
            when: when.transpose()?,
            assignments: assignments(Vec::new(), &settings, source)?,
        });
    }
    Ok(rules)
}

fn assignments(
    path: Vec<String>,
    value: &Spanned<DeValue<'_>>,
    source: &Arc<Source>,
) -> Result<Vec<Assignment>, Problem> {
    let Some(table) = value.get_ref().as_table() else {
        return Ok(vec![Assignment {
            path,
            origin: source.at(value.span()),
            value: decode(value.clone(), source)?,
        }]);
    };
    let mut found = Vec::new();
    for (key, inner) in table {
        let path = [path.as_slice(), &[key.get_ref().to_string()]].concat();
        found.extend(assignments(path, inner, source)?);
    }
    Ok(found)
}

fn decode<T: DeserializeOwned>(
    value: Spanned<DeValue<'_>>,
    source: &Arc<Source>,
) -> Result<T, Problem> {
    T::deserialize(value.into_deserializer()).map_err(|error| explain(&error, source))
}

/// Turns an error of any TOML file into one with a place and, for a wrong key, the nearest name.
pub fn explain(error: &toml::de::Error, source: &Arc<Source>) -> Problem {
    with_near_key(error.message()).at(&source.at(error.span().unwrap_or_default()))
}

pub fn with_near_key(message: &str) -> Problem {
    let mut quoted = message.split('`').skip(1).step_by(2);
    match quoted.next() {
        Some(key) if message.starts_with("unknown field") => {
            let known: Vec<&str> = quoted.collect();
            Problem::unknown("key", key, &known).help(format!("known here: {}", known.join(", ")))
        }
        _ => Problem::new(message),
    }
}

/// Refuses a TOML file of another format. Call it first, since a later format has unknown keys.
/// False if the file does not say its format.
pub fn has_format(source: &Arc<Source>, known: i64) -> Result<bool, Problem> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        format: Option<At<i64>>,
    }
    let Versioned { format } =
        toml::from_str(&source.text).map_err(|error| explain(&error, source))?;
    match format {
        Some(format) if !(1..=known).contains(&*format) => Err(Problem::new(match known {
            1 => "this `vhd` reads only format 1".to_owned(),
            _ => format!("this `vhd` reads only format {known} and earlier ones"),
        })
        .at(&source.at(format.span()))
        .help("upgrade `vhd`")),
        format => Ok(format.is_some()),
    }
}
