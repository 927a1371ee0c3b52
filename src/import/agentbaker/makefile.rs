//! What `packer.mk` would run for a job: the recipes that its conditionals leave standing.

use crate::import::shell::words;
use std::collections::BTreeMap;

pub const PATH: &str = "packer.mk";

#[derive(Default)]
pub struct Rule {
    pub prerequisites: Vec<String>,
    /// As written, with continued lines joined.
    pub recipe: Vec<String>,
}

pub struct Makefile {
    pub rules: BTreeMap<String, Rule>,
    variables: BTreeMap<String, String>,
    /// For each variable that the makefile assigns, its lines and the conditions around them.
    definitions: BTreeMap<String, String>,
}

/// One `ifeq` with its `else` branches.
struct Conditional {
    is_taken: bool,
    is_settled: bool,
    /// Its conditions so far.
    text: String,
}

impl Makefile {
    pub fn read(text: &str, variables: BTreeMap<String, String>) -> Result<Self, String> {
        let mut makefile = Self {
            rules: BTreeMap::new(),
            variables,
            definitions: BTreeMap::new(),
        };
        let mut open: Vec<Conditional> = Vec::new();
        let mut target = None;
        for line in text.replace("\\\n", " ").lines() {
            let (word, rest) = line.trim().split_once(' ').unwrap_or((line.trim(), ""));
            let is_recipe = line.starts_with('\t') && target.is_some();
            match word {
                "ifeq" | "ifneq" | "ifdef" | "ifndef" if !is_recipe => {
                    let is_reached = open.iter().all(|outer| outer.is_taken);
                    let is_taken = is_reached && makefile.decide(line.trim(), &target)?;
                    open.push(Conditional {
                        is_taken,
                        is_settled: is_taken || !is_reached,
                        text: line.to_owned(),
                    });
                }
                "else" if !is_recipe => {
                    let last = open.last_mut().ok_or("an `else` has no `ifeq`")?;
                    last.is_taken =
                        !last.is_settled && (rest.is_empty() || makefile.decide(rest, &target)?);
                    last.is_settled |= last.is_taken;
                    last.text += rest;
                }
                "endif" if !is_recipe => drop(open.pop()),
                _ if word.starts_with('#') => {}
                _ if !open.iter().all(|outer| outer.is_taken) => makefile.note(line, &open),
                _ if is_recipe => makefile.add_to_recipe(&target, line.trim()),
                "" => {}
                _ => {
                    makefile.note(line, &open);
                    target = makefile.declare(line.trim());
                }
            }
        }
        Ok(makefile)
    }

    /// The Packer template that `target` builds.
    pub fn template(&self, target: &str) -> Result<String, String> {
        let recipe = self.rules.get(target).into_iter();
        let mut templates = Vec::new();
        for line in recipe.flat_map(|rule| &rule.recipe) {
            let line = self.expand(line);
            if line.starts_with("$(error") {
                return Err(format!("`{PATH}` stops with `{line}`"));
            }
            if line.contains("packer build") && !line.starts_with("@echo") {
                let is_template = |word: &&str| word.ends_with(".json") && !word.starts_with('-');
                templates.extend(
                    line.split_whitespace()
                        .rfind(is_template)
                        .map(str::to_owned),
                );
            }
        }
        match <[String; 1]>::try_from(templates) {
            Ok([template]) => Ok(template),
            Err(_) => Err(format!(
                "`{target}` in `{PATH}` does not build exactly one JSON template"
            )),
        }
    }

    /// Whether `text` uses the variable, itself or through one that the makefile assigns.
    pub fn depends_on(&self, text: &str, name: &str) -> bool {
        let uses = |text: &str, name: &str| {
            text.contains(&format!("$({name})")) || text.contains(&format!("${{{name}}}"))
        };
        let mut definitions = self.definitions.iter();
        uses(text, name) || definitions.any(|(own, lines)| uses(text, own) && uses(lines, name))
    }

    fn add_to_recipe(&mut self, target: &Option<String>, line: &str) {
        if let Some(rule) = target.as_ref().and_then(|name| self.rules.get_mut(name)) {
            rule.recipe.push(line.to_owned());
        }
    }

    /// A condition that cannot be followed spoils only the rule that it stands in.
    fn decide(&mut self, condition: &str, target: &Option<String>) -> Result<bool, String> {
        self.holds(condition).or_else(|why| {
            self.add_to_recipe(target, &format!("$(error {why})"));
            target.as_ref().map(|_| false).ok_or(why)
        })
    }

    /// Keeps what an assignment depends on, whether or not it is made.
    fn note(&mut self, line: &str, open: &[Conditional]) {
        if let Some((name, value)) = line.split_once('=') {
            let name = name.trim().trim_end_matches([':', '?', ' ']);
            let conditions = open.iter().map(|conditional| conditional.text.as_str());
            let definition = self.definitions.entry(name.to_owned()).or_default();
            definition.extend(conditions.chain([value]));
        }
    }

    /// Records an assignment or a rule, and gives the rule's target.
    fn declare(&mut self, line: &str) -> Option<String> {
        if let Some((name, value)) = line.split_once('=') {
            let is_default = name.ends_with('?');
            let name = name.trim_end_matches([':', '?', ' ']);
            if !(is_default && self.variables.contains_key(name)) {
                self.variables
                    .insert(name.to_owned(), self.expand(value.trim()));
            }
            return None;
        }
        let (target, prerequisites) = line.split_once(':')?;
        let prerequisites = prerequisites.split_whitespace().map(str::to_owned);
        let rule = self.rules.entry(target.trim().to_owned()).or_default();
        rule.prerequisites.extend(prerequisites);
        Some(target.trim().to_owned())
    }

    pub fn expand(&self, text: &str) -> String {
        let mut pieces = text.split('$');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let reference = piece.strip_prefix(['(', '{']);
            match reference.and_then(|inner| inner.split_once([')', '}'])) {
                Some((name, rest)) if words::is_name(name) => {
                    expanded.extend([self.variables.get(name).map_or("", String::as_str), rest]);
                }
                _ => expanded.extend(["$", piece]),
            }
        }
        expanded
    }

    fn holds(&self, condition: &str) -> Result<bool, String> {
        let unknown = || format!("`{condition}` in `{PATH}` cannot be followed");
        let (word, test) = condition.split_once(' ').ok_or_else(unknown)?;
        let test = self.expand(test.trim());
        if word.ends_with("def") {
            let is_defined = self.variables.get(&test).is_some_and(|v| !v.is_empty());
            return Ok(is_defined == (word == "ifdef"));
        }
        let inside = test.strip_prefix('(').and_then(|t| t.strip_suffix(')'));
        let sides = inside.and_then(|inside| inside.rsplit_once(','));
        let (left, right) = sides.ok_or_else(unknown)?;
        let search = left.strip_prefix("$(findstring ");
        let left = match search.and_then(|search| search.strip_suffix(')')?.split_once(',')) {
            Some((needle, text)) if text.contains(needle) => needle,
            Some(_) => "",
            None => left,
        };
        if left.contains('$') || right.contains(['$', ')']) {
            return Err(unknown());
        }
        Ok((left.trim() == right.trim()) == (word == "ifeq"))
    }
}
