//! Splits shell text into words and operators.

use std::ops::Range;

/// The longer of two with one start comes first.
const OPERATORS: [&str; 11] = ["<<<", "&&", "||", "\n", ";", "|", "&", "<", ">", "(", ")"];

#[derive(Clone, Debug)]
pub struct Token<'a> {
    /// As written, with its quotes.
    pub text: &'a str,
    pub span: Range<usize>,
    /// `None` for an operator.
    pub parts: Option<Vec<Part<'a>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part<'a> {
    Bare(char),
    Quoted(char),
    /// What follows `$`, without braces.
    Parameter(&'a str),
    /// The inside of `$(...)` or of backticks.
    Command(&'a str),
}

impl<'a> Token<'a> {
    /// It ends a simple command.
    pub fn is_separator(&self) -> bool {
        matches!(self.text, "\n" | ";" | "&&" | "||")
    }

    /// The name and value of `NAME=value`. The name of `NAME+=value` keeps its `+`.
    pub fn assignment(&self) -> Option<(&'a str, &[Part<'a>])> {
        let (name, _) = self.text.split_once('=')?;
        let value = self.parts.as_ref()?.get(name.len() + 1..)?;
        is_name(name.strip_suffix('+').unwrap_or(name)).then_some((name, value))
    }
}

pub fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(is_name_character)
}

pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The text of parts that hold no expansion.
pub fn literal(parts: &[Part<'_>]) -> Option<String> {
    let character = |part: &Part<'_>| match *part {
        Part::Bare(c) | Part::Quoted(c) => Some(c),
        Part::Parameter(_) | Part::Command(_) => None,
    };
    parts.iter().map(character).collect()
}

/// Never fails: what is left open runs to the end of the text.
pub fn split(text: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix([' ', '\t']).or(rest.strip_prefix("\\\n")) {
            rest = after;
            continue;
        }
        if rest.starts_with('#') {
            rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
            continue;
        }
        let start = text.len() - rest.len();
        let parts = match OPERATORS.iter().find_map(|op| rest.strip_prefix(op)) {
            Some(after) => {
                rest = after;
                None
            }
            None => Some(word(&mut rest)),
        };
        let span = start..text.len() - rest.len();
        tokens.push(Token {
            text: &text[span.clone()],
            span,
            parts,
        });
    }
    tokens
}

fn word<'a>(rest: &mut &'a str) -> Vec<Part<'a>> {
    let mut parts = Vec::new();
    let mut in_quotes = false;
    while let Some(c) = rest.chars().next() {
        if !in_quotes && " \t\n;|&<>()".contains(c) {
            break;
        }
        *rest = &rest[c.len_utf8()..];
        match c {
            '"' => in_quotes = !in_quotes,
            '\'' if !in_quotes => parts.extend(until(rest, '\'').chars().map(Part::Quoted)),
            '\\' if !in_quotes || rest.starts_with(['$', '`', '"', '\\', '\n']) => {
                let mut characters = rest.chars();
                parts.extend(characters.next().filter(|c| *c != '\n').map(Part::Quoted));
                *rest = characters.as_str();
            }
            '`' => parts.push(Part::Command(until(rest, '`'))),
            '$' => parts.push(expansion(rest)),
            c if in_quotes => parts.push(Part::Quoted(c)),
            c => parts.push(Part::Bare(c)),
        }
    }
    parts
}

fn until<'a>(rest: &mut &'a str, end: char) -> &'a str {
    let inside;
    (inside, *rest) = rest.split_once(end).unwrap_or((rest, ""));
    inside
}

fn expansion<'a>(rest: &mut &'a str) -> Part<'a> {
    if rest.starts_with('{') {
        return Part::Parameter(enclosed(rest, '{', '}'));
    }
    if rest.starts_with('(') {
        return Part::Command(enclosed(rest, '(', ')'));
    }
    let name;
    (name, *rest) = rest.split_at(rest.find(|c| !is_name_character(c)).unwrap_or(rest.len()));
    Part::Parameter(name)
}

fn enclosed<'a>(rest: &mut &'a str, open: char, close: char) -> &'a str {
    let mut depth = 0;
    let closes = |c: char| {
        depth += i32::from(c == open) - i32::from(c == close);
        depth == 0
    };
    let end = rest.find(closes).unwrap_or(rest.len());
    let inside = &rest[1..end];
    *rest = rest.get(end + 1..).unwrap_or_default();
    inside
}
