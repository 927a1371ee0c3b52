//! Works out what a few lines of shell would assign and print. It knows assignments, `if`, tests
//! of text, `grep -q` and `echo`. Anything else is an error, and no program is ever started.

use super::words::{self, Part, Token};
use std::collections::BTreeMap;

const DEEPEST_NESTING: usize = 32;
const LONGEST_VALUE: usize = 4096;

/// Why the lines cannot be followed.
type Followed<T> = Result<T, String>;

pub struct Rules<'a> {
    tokens: Vec<Token<'a>>,
    next: usize,
    depth: usize,
    pub variables: BTreeMap<String, String>,
    pub printed: Vec<String>,
}

impl<'a> Rules<'a> {
    pub fn new(text: &'a str, variables: BTreeMap<String, String>) -> Self {
        Self {
            tokens: words::split(text),
            next: 0,
            depth: 0,
            variables,
            printed: Vec::new(),
        }
    }

    pub fn follow_all(mut self) -> Followed<Self> {
        self.list(true, &[])?;
        Ok(self)
    }

    /// Only the statement that the text starts with.
    pub fn follow_first(mut self) -> Followed<Self> {
        self.command(true)?;
        Ok(self)
    }

    fn take(&mut self, wanted: &[&str]) -> Option<&'a str> {
        let text = self.tokens.get(self.next)?.text;
        wanted.contains(&text).then(|| {
            self.next += 1;
            text
        })
    }

    /// Gives the last status and the word that ended it. What is not `taken` is only passed over.
    fn list(&mut self, taken: bool, ends: &[&str]) -> Followed<(bool, &'a str)> {
        let mut status = true;
        loop {
            while self.take(&["\n", ";"]).is_some() {}
            if let Some(end) = self.take(ends) {
                return Ok((status, end));
            }
            if self.next == self.tokens.len() {
                return match ends.last() {
                    Some(end) => Err(format!("a `{end}` is missing")),
                    None => Ok((status, "")),
                };
            }
            status = self.command(taken)?;
            while let Some(operator) = self.take(&["&&", "||"]) {
                while self.take(&["\n"]).is_some() {}
                let goes_on = status == (operator == "&&");
                let next = self.command(taken && goes_on)?;
                status = if goes_on { next } else { status };
            }
        }
    }

    fn command(&mut self, taken: bool) -> Followed<bool> {
        if self.take(&["if"]).is_some() {
            return self.branches(taken);
        }
        let is_negated = self.take(&["!"]).is_some();
        let rest = &self.tokens[self.next..];
        let length = match rest.first().map(|token| token.text) {
            Some("[[") => rest.iter().position(|t| t.text == "]]").map(|at| at + 1),
            _ => rest.iter().position(Token::is_separator),
        };
        let command = rest[..length.unwrap_or(rest.len())].to_vec();
        self.next += command.len();
        Ok(!taken || self.simple(&command)? != is_negated)
    }

    fn branches(&mut self, mut open: bool) -> Followed<bool> {
        self.depth += 1;
        if self.depth > DEEPEST_NESTING {
            return Err(format!("`if` is nested over {DEEPEST_NESTING} deep"));
        }
        let mut end = "elif";
        let mut status = true;
        while end != "fi" {
            let holds = end == "else" || self.list(open, &["then"])?.0;
            let last;
            (last, end) = self.list(open && holds, &["elif", "else", "fi"])?;
            status &= last || !(open && holds);
            open &= !holds;
        }
        self.depth -= 1;
        Ok(status)
    }

    fn simple(&mut self, command: &[Token<'a>]) -> Followed<bool> {
        let texts: Vec<&str> = command.iter().map(|token| token.text).collect();
        match texts[..] {
            ["set" | "true" | ":", ..] => {}
            ["[", .., "]"] | ["[[", .., "]]"] => return self.any(&command[1..command.len() - 1]),
            ["grep", "-q", _, "<<<", _] => {
                let pattern = self.value(&command[2])?;
                let is_plain = |c: char| words::is_name_character(c) || c == '-';
                if !pattern.chars().all(is_plain) {
                    return Err(unknown(command));
                }
                return Ok(self.value(&command[4])?.contains(&pattern));
            }
            ["echo", ..] => {
                let words = command[1..].iter().map(|word| self.value(word));
                let line = words.collect::<Followed<Vec<_>>>()?.join(" ");
                self.printed.push(line);
            }
            _ => {
                for word in command.iter().filter(|word| word.text != "export") {
                    let (name, value) = word.assignment().ok_or_else(|| unknown(command))?;
                    let (name, start) = match name.strip_suffix('+') {
                        Some(name) => (name, self.parameter(name)?),
                        None => (name, String::new()),
                    };
                    let value = start + &self.expand(value)?;
                    if value.len() > LONGEST_VALUE {
                        return Err(format!("`{name}` grows over {LONGEST_VALUE} bytes"));
                    }
                    self.variables.insert(name.to_owned(), value);
                }
            }
        }
        Ok(true)
    }

    fn any(&self, tests: &[Token<'a>]) -> Followed<bool> {
        let mut any = false;
        for group in tests.split(|token| matches!(token.text, "||" | "-o")) {
            let mut all = true;
            for test in group.split(|token| matches!(token.text, "&&" | "-a")) {
                all &= self.test(test)?;
            }
            any |= all;
        }
        Ok(any)
    }

    fn test(&self, test: &[Token<'a>]) -> Followed<bool> {
        match test {
            [flag, word] if matches!(flag.text, "-z" | "-n") => {
                Ok(self.value(word)?.is_empty() == (flag.text == "-z"))
            }
            [left, sign, right] if matches!(sign.text, "=" | "==" | "!=") => {
                let (left, parts) = (self.value(left)?, right.parts.as_deref());
                let pieces = parts.unwrap_or_default().split(|p| *p == Part::Bare('*'));
                let pieces = pieces.map(|piece| self.expand(piece));
                let is_equal = match &pieces.collect::<Followed<Vec<_>>>()?[..] {
                    [whole] => left == *whole,
                    [start, end] => left
                        .strip_prefix(start)
                        .is_some_and(|rest| rest.ends_with(end)),
                    [start, middle, end] if start.is_empty() && end.is_empty() => {
                        left.contains(middle)
                    }
                    _ => return Err(unknown(test)),
                };
                Ok(is_equal == (sign.text != "!="))
            }
            _ => Err(unknown(test)),
        }
    }

    fn value(&self, word: &Token<'_>) -> Followed<String> {
        match &word.parts {
            Some(parts) => self.expand(parts),
            None => Err(format!("`{}` cannot be followed", word.text)),
        }
    }

    fn expand(&self, parts: &[Part<'_>]) -> Followed<String> {
        let text = |part: &Part<'_>| match *part {
            Part::Bare(c) | Part::Quoted(c) => Ok(c.to_string()),
            Part::Parameter(parameter) => self.parameter(parameter),
            Part::Command(command) => self.output(command),
        };
        parts.iter().map(text).collect()
    }

    fn parameter(&self, text: &str) -> Followed<String> {
        let end = text.find(|c| !words::is_name_character(c));
        let (name, change) = text.split_at(end.unwrap_or(text.len()));
        let value = self.variables.get(name).cloned().unwrap_or_default();
        match change {
            "" | ":-" if !name.is_empty() => Ok(value),
            ",," => Ok(value.to_lowercase()),
            "^^" => Ok(value.to_uppercase()),
            "//./" | "//." => Ok(value.replace('.', "")),
            _ => Err(format!("`${{{text}}}` cannot be followed")),
        }
    }

    fn output(&self, command: &str) -> Followed<String> {
        let tokens = words::split(command);
        let texts: Vec<&str> = tokens.iter().map(|token| token.text).collect();
        match texts[..] {
            ["echo", word, "|", "tr", "-d", "'.'" | "\".\"" | "."] if !word.contains("$(") => {
                Ok(self.value(&tokens[1])?.replace('.', ""))
            }
            _ => Err(unknown(&tokens)),
        }
    }
}

fn unknown(command: &[Token<'_>]) -> String {
    let texts: Vec<&str> = command.iter().map(|token| token.text).collect();
    format!("`{}` cannot be followed", texts.join(" "))
}
