//! A request as Go reads one: fields match in any letter case, and null is as good as absent.
//! All its faults are gathered, and none quotes a value, since any may be a secret.

use crate::report::{self, Problem};
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::LazyLock;

const MOST_FAULTS: usize = 100;

pub struct Request {
    root: Value,
    faults: RefCell<BTreeSet<String>>,
}

/// A place in a request, whether or not anything is there.
#[derive(Clone)]
pub struct Field<'a> {
    request: &'a Request,
    pub path: String,
    pub value: &'a Value,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Text,
    Texts,
    Boolean,
    Integer,
    Number,
}

impl Request {
    pub fn new(root: Value) -> Self {
        let faults = RefCell::default();
        Self { root, faults }
    }

    /// `path` has dots between its names. An empty one gives the whole.
    pub fn at(&self, path: &str) -> Field<'_> {
        let whole = Field {
            request: self,
            path: String::new(),
            value: &self.root,
        };
        whole.at(path)
    }

    pub fn fault(&self, line: String) {
        let mut faults = self.faults.borrow_mut();
        if faults.len() < MOST_FAULTS {
            faults.insert(line);
        }
    }

    pub fn problem(&self, problem: &Problem) {
        let parts = std::iter::once(&problem.message).chain(&problem.help);
        self.fault(Vec::from_iter(parts.map(String::as_str)).join("; "));
    }

    /// `made`, if there has been no fault. Otherwise all of them, one to a line.
    pub fn verdict<T>(&self, made: Option<T>) -> Result<T, String> {
        let faults = self.faults.borrow();
        made.filter(|_| faults.is_empty())
            .ok_or_else(|| Vec::from_iter(faults.iter().map(String::as_str)).join("\n"))
    }
}

impl<'a> Field<'a> {
    pub fn at(&self, path: &str) -> Self {
        let names = path.split('.').filter(|name| !name.is_empty());
        names.fold(self.clone(), |field, name| field.member(name))
    }

    fn member(&self, name: &str) -> Self {
        let members = self.object().into_iter().flatten();
        let mut found = members.filter(|(key, _)| key.eq_ignore_ascii_case(name));
        let value = found.next().map_or(&Value::Null, |(_, value)| value);
        let field = self.named(name, value);
        if found.next().is_some() {
            field.fault("is given twice, in different letter case");
        }
        field
    }

    /// The member whose `value` the caller has found.
    pub fn named(&self, name: &str, value: &'a Value) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        self.inner(&[dot, name], value)
    }

    fn inner(&self, suffix: &[&str], value: &'a Value) -> Self {
        Self {
            request: self.request,
            path: self.path.clone() + &suffix.concat(),
            value,
        }
    }

    /// `what` completes "`PATH` ...".
    pub fn fault(&self, what: impl Display) {
        self.request.fault(format!("`{}` {what}", self.path));
    }

    /// `why` completes "... is not supported: ".
    pub fn refuse(&self, why: impl Display) {
        self.fault(format!("is not supported: {why}"));
    }

    fn typed<T>(&self, expected: &str, read: impl Fn(&'a Value) -> Option<T>) -> Option<T> {
        let found = read(self.value);
        if found.is_none() && !self.value.is_null() {
            self.fault(format!("must be {expected}"));
        }
        found
    }

    pub fn object(&self) -> Option<&'a serde_json::Map<String, Value>> {
        self.typed("an object", Value::as_object)
    }

    pub fn text(&self) -> &'a str {
        self.typed("a string", Value::as_str).unwrap_or_default()
    }

    pub fn is_true(&self) -> bool {
        self.typed("true or false", Value::as_bool) == Some(true)
    }

    pub fn integer(&self) -> Option<i64> {
        self.typed("a whole number", Value::as_i64)
    }

    pub fn items(&self) -> Vec<Self> {
        let items = self.typed("a list", Value::as_array).into_iter().flatten();
        let item = |(index, value)| self.inner(&[&format!("[{index}]")], value);
        items.enumerate().map(item).collect()
    }

    /// Of a map, whose keys keep their letter case.
    pub fn entries(&self) -> Vec<(&'a str, Self)> {
        let entry = |(key, value): (&'a String, _)| {
            let shown = if may_be_shown(key) { key } else { "..." };
            (key.as_str(), self.inner(&["[", shown, "]"], value))
        };
        self.object().into_iter().flatten().map(entry).collect()
    }

    /// To pass on as it is. `None` for null and "".
    pub fn given(&self, kind: Kind) -> Option<&'a Value> {
        match kind {
            Kind::Text => _ = self.text(),
            Kind::Texts => self.items().iter().for_each(|item| _ = item.text()),
            Kind::Boolean => _ = self.is_true(),
            Kind::Integer => _ = self.integer(),
            Kind::Number => _ = self.typed("a number", Value::as_f64),
        }
        Some(self.value).filter(|value| !value.is_null() && *value != "")
    }

    /// Its text, which must not be empty.
    pub fn required(&self) -> Option<&'a str> {
        if self.given(Kind::Text).is_none() {
            self.fault("is missing");
        }
        self.value.as_str().filter(|text| !text.is_empty())
    }

    /// `text`, which comes from this field, as one of a node config's narrow values.
    pub fn narrow<T: TryFrom<String, Error = String>>(&self, text: &str) -> Option<T> {
        let wrong = |expected: &String| self.fault(format!("is wrong: {expected}"));
        T::try_from(text.to_owned()).inspect_err(wrong).ok()
    }

    /// Its own text as such a value, unless that is empty.
    pub fn optional<T: TryFrom<String, Error = String>>(&self) -> Option<T> {
        self.narrow(Some(self.text()).filter(|text| !text.is_empty())?)
    }
}

/// A key that looks like a flag, a label or a name, and has no long run that could be a secret.
pub fn may_be_shown(key: &str) -> bool {
    static PLAIN: LazyLock<Regex> = LazyLock::new(|| report::pattern("^[A-Za-z0-9_./-]{1,100}$"));
    let could_be_secret = |word: &str| {
        let is_words = word.chars().all(char::is_alphabetic) && word.contains(char::is_uppercase);
        word.len() >= 16 && !is_words
    };
    PLAIN.is_match(key) && !key.split(['.', '/', '-', '_']).any(could_be_secret)
}
