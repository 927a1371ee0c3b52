//! The small checkout in `tests/fixtures/agentbaker`, which has AgentBaker's shape.

use super::{Project, repository};
use serde_json::Value;
use std::path::Path;

pub const IMPORT: &str = "import agentbaker checkout --out imported";

impl Project {
    /// Holds a copy of the fixture, as `checkout/`.
    pub fn with_checkout(self) -> Self {
        let fixture = repository("tests/fixtures/agentbaker");
        for entry in walkdir::WalkDir::new(&fixture)
            .into_iter()
            .map(Result::unwrap)
        {
            let copy = self
                .path("checkout")
                .join(entry.path().strip_prefix(&fixture).unwrap());
            match entry.file_type().is_dir() {
                true => std::fs::create_dir_all(copy).unwrap(),
                false => drop(std::fs::copy(entry.path(), copy).unwrap()),
            }
        }
        self
    }

    /// Replaces the first `old` in a file of the checkout.
    #[track_caller]
    pub fn editing(self, path: &str, old: &str, new: &str) -> Self {
        let path = format!("checkout/{path}");
        let text = self.read(&path);
        assert!(text.contains(old), "{path} has no {old}");
        self.file(&path, text.replacen(old, new, 1))
    }

    #[track_caller]
    pub fn imported_plan(&self, target: &str) -> Value {
        self.json(&format!("-C imported plan {target} --builder azure"))
    }
}

/// Asserts that one finding of `kind` holds every phrase, and returns it.
#[track_caller]
pub fn finding<'a>(report: &'a Value, kind: &str, phrases: &[&str]) -> &'a Value {
    let findings = report["findings"].as_array().unwrap();
    let found = findings.iter().find(|finding| {
        let message = finding["message"].as_str().unwrap();
        finding["kind"] == kind && phrases.iter().all(|phrase| message.contains(phrase))
    });
    found.unwrap_or_else(|| panic!("no {kind} with {phrases:?} in {:#}", report["findings"]))
}

/// The content of every file below `folder`, by path.
pub fn contents(folder: &Path) -> std::collections::BTreeMap<String, Vec<u8>> {
    let entries = walkdir::WalkDir::new(folder)
        .into_iter()
        .map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    let pair = |entry: walkdir::DirEntry| {
        let name = entry
            .path()
            .strip_prefix(folder)
            .unwrap()
            .display()
            .to_string();
        (name, std::fs::read(entry.path()).unwrap())
    };
    files.map(pair).collect()
}
