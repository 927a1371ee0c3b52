//! Mistakes that hand-kept templates gather over time.

use super::command::HOME;
use super::environment::host_name;
use super::template::{self, Piece, Template};
use crate::import::checkout::Checkout;
use crate::import::findings::{Findings, Kind, listed};
use crate::import::image::Upload;
use crate::import::shell::words::{self, Part, Token};
use crate::report::Problem;
use anyhow::Result;
use std::collections::{BTreeMap, BTreeSet};

const COPY_SCRIPT: &str = "vhdbuilder/packer/packer_source.sh";

/// A template that some job builds.
pub struct Built<'a> {
    pub template: &'a Template,
    /// The OS of each of those jobs.
    pub systems: BTreeSet<String>,
    /// Sources by destination.
    pub uploads: BTreeMap<String, String>,
}

impl Built<'_> {
    pub fn add(&mut self, os: &str, uploads: &[Upload]) {
        self.systems.insert(os.to_owned());
        let pairs = uploads.iter().map(|u| (u.to.clone(), u.from.clone()));
        self.uploads.extend(pairs);
    }
}

pub fn variables(
    template: &Template,
    var_file: &BTreeMap<String, String>,
    findings: &mut Findings,
) {
    let (source, name, declared) = (&template.source, template.name(), &template.body.variables);
    let known = || declared.keys().chain(var_file.keys());
    for (variable, value) in declared {
        for piece in template::pieces(value.as_str().unwrap_or_default()) {
            if let Piece::Env(written) = piece
                && written != host_name(written)
            {
                let meant = host_name(written);
                let message = format!(
                    "`{variable}` in `{name}` reads the variable `{written}`, which is never set: it is mistyped for `{}`",
                    meant.trim_matches('_')
                );
                findings.add(Kind::Variable, source, written, message);
            }
        }
    }
    for piece in template::pieces(&source.text) {
        if let Piece::User(variable) = piece
            && !known().any(|known| known == variable)
        {
            let hint = Problem::unknown("variable", variable, known())
                .help
                .concat();
            let message = format!(
                "`{name}` uses the variable `{variable}`, which is not declared and so is empty; {hint}"
            );
            let message = message.trim_end_matches([';', ' ']).to_owned();
            findings.add(Kind::Variable, source, &format!("`{variable}`"), message);
        }
    }
}

/// Templates are siblings if they build the same OS.
pub fn siblings(built: &[Built<'_>], findings: &mut Findings) {
    let systems: BTreeSet<&String> = built.iter().flat_map(|one| &one.systems).collect();
    for os in systems {
        let siblings = || built.iter().filter(|one| one.systems.contains(os));
        for (first, (to, from)) in
            siblings().flat_map(|one| one.uploads.iter().map(move |u| (one, u)))
        {
            let (with, without): (Vec<_>, Vec<_>) =
                siblings().partition(|one| one.uploads.contains_key(to));
            if !without.is_empty() {
                let message = format!(
                    "`{from}` is uploaded to `{to}` by {}, but not by {}",
                    names(&with),
                    names(&without)
                );
                findings.add(Kind::SiblingDrift, &first.template.source, from, message);
            }
        }
    }
}

/// A copy under an `if` may well be meant for some templates only, so one upload is enough for it.
pub fn copies(checkout: &Checkout, built: &[Built<'_>], findings: &mut Findings) -> Result<()> {
    let Some(script) = checkout.optional_text(COPY_SCRIPT)? else {
        return Ok(());
    };
    let users = built.iter();
    let users: Vec<_> = users
        .filter(|one| one.uploads.values().any(|from| from == COPY_SCRIPT))
        .collect();
    let tokens = words::split(&script.text);
    let mut values: BTreeMap<&str, String> = BTreeMap::new();
    let mut set_under_if = BTreeSet::new();
    let mut depth = 0_usize;
    for command in tokens.split(Token::is_separator) {
        let is_keyword = |word: &&Token<'_>| ["then", "else", "do", "local"].contains(&word.text);
        let command: Vec<&Token<'_>> = command.iter().skip_while(is_keyword).collect();
        let value = |parts: &[Part<'_>], values: &BTreeMap<&str, String>| -> Option<String> {
            let text = |part: &Part<'_>| match *part {
                Part::Parameter(name) => values.get(name).cloned(),
                _ => words::literal(std::slice::from_ref(part)),
            };
            parts.iter().map(text).collect()
        };
        match command[..] {
            [first, ..] if ["if", "case"].contains(&first.text) => depth += 1,
            [first, ..] if ["fi", "esac"].contains(&first.text) => depth = depth.saturating_sub(1),
            [word] => {
                if let Some((name, parts)) = word.assignment() {
                    match value(parts, &values) {
                        Some(text) => {
                            set_under_if.extend((depth > 0).then(|| text.clone()));
                            values.insert(name, text)
                        }
                        None => values.remove(name),
                    };
                }
            }
            [program, source, ..] if ["cpAndMode", "cp"].contains(&program.text) => {
                let path = source
                    .parts
                    .as_ref()
                    .and_then(|parts| value(parts, &values));
                let Some(path) = path.filter(|path| path.starts_with(HOME)) else {
                    continue;
                };
                let without = users
                    .iter()
                    .copied()
                    .filter(|one| !one.uploads.contains_key(&path));
                let without: Vec<_> = without.collect();
                let message = match without.len() {
                    0 => continue,
                    all if all == users.len() => {
                        format!("`packer_source.sh` copies `{path}`, which no template uploads")
                    }
                    _ if depth > 0 || set_under_if.contains(&path) => continue,
                    _ => format!(
                        "`packer_source.sh` always copies `{path}`, which is not uploaded by {}",
                        names(&without)
                    ),
                };
                if !script.text.contains(&format!("> {}", source.text)) {
                    findings.add_at(Kind::NeverUploaded, &script, source.span.start, message);
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn names(built: &[&Built<'_>]) -> String {
    listed(built.iter().map(|one| one.template.name()))
}
