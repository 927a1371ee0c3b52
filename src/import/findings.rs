//! What an import tells its user: drift in the checkout, and what was not carried over.

use crate::report::Source;
use serde::Serialize;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The most pressing come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    NotCarried,
    MissingSource,
    NeverUploaded,
    Variable,
    DoubleUpload,
    SiblingDrift,
    PipelineDrift,
    Input,
    Changed,
}

impl Kind {
    pub fn heading(self) -> &'static str {
        match self {
            Self::NotCarried => "Not carried over",
            Self::MissingSource => "Uploads whose source is gone",
            Self::NeverUploaded => "Copied, but not uploaded",
            Self::Variable => "Undeclared or mistyped variables",
            Self::DoubleUpload => "Uploaded twice",
            Self::SiblingDrift => "Uploaded by some templates and not by their siblings",
            Self::PipelineDrift => "The pull request and release pipelines differ",
            Self::Input => "What a build needs from you",
            Self::Changed => "Done in another way",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub message: String,
    /// In the checkout.
    pub file: String,
    pub line: usize,
}

#[derive(Default)]
pub struct Findings(BTreeSet<Finding>);

impl Findings {
    /// Points at the first place where `source` has `needle`, or else at its start.
    pub fn add(&mut self, kind: Kind, source: &Arc<Source>, needle: &str, message: String) {
        let offset = source.text.find(needle).unwrap_or(0);
        self.add_at(kind, source, offset, message);
    }

    pub fn add_at(&mut self, kind: Kind, source: &Arc<Source>, offset: usize, message: String) {
        self.0.insert(Finding {
            kind,
            message,
            file: source.name.clone(),
            line: source.at(offset..offset).line(),
        });
    }

    /// What many jobs or templates have in common is said once.
    pub fn into_sorted(self) -> Vec<Finding> {
        let mut findings: Vec<Finding> = self.0.into_iter().collect();
        findings.dedup_by(|later, first| later.message == first.message);
        findings
    }
}

/// "`a`, `b`"
pub fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let names = names.into_iter().map(|name| format!("`{}`", name.as_ref()));
    names.collect::<Vec<_>>().join(", ")
}
