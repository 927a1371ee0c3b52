//! `--let-go`: the names that pins do not hold.

use crate::report::Problem;
use globset::{GlobBuilder, GlobMatcher};
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default)]
pub struct LetGo(Vec<GlobMatcher>);

impl LetGo {
    pub fn parse(patterns: &[String]) -> Result<Self, Problem> {
        let parse = |pattern: &String| {
            let glob = GlobBuilder::new(pattern.trim())
                .case_insensitive(true)
                .build();
            let glob = glob.map_err(|error| Problem::new(format!("`--let-go`: {error}")))?;
            Ok(glob.compile_matcher())
        };
        patterns
            .iter()
            .map(parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.is_match(name))
    }

    pub(super) fn require_among(&self, names: &BTreeSet<&String>) -> Result<(), Problem> {
        let is_idle = |pattern: &&GlobMatcher| !names.iter().any(|name| pattern.is_match(name));
        match self.0.iter().find(is_idle) {
            None => Ok(()),
            Some(_) if names.is_empty() => {
                Err(Problem::new("`--let-go` has no use: nothing is pinned")
                    .help("it goes with `--like`, or with a lock that pins OS packages"))
            }
            Some(idle) => Err(Problem::unknown(
                "pinned package or component",
                idle.glob().glob(),
                names,
            )),
        }
    }
}
