//! A report for people, as text or as Markdown.

use super::Report;
use super::changes::{Change, Risk};
use super::growth::Growth;
use super::measures::Unit;
use crate::report::{self, markdown};
use crate::review::targets;
use indicatif::HumanBytes;
use std::cmp::Reverse;
use std::collections::BTreeSet;

const CHANGELOG: &str = "The upstream changelog was not read.";
const COMPATIBILITY: &str = "Images and provisioning scripts are released in either order, and an \
    image is in support for six months. Keep each of these, or show that nothing of that age needs it.";

#[derive(Default)]
struct Section {
    title: String,
    header: Vec<&'static str>,
    rows: Vec<Vec<String>>,
    /// Each with a label, which may be empty.
    facts: Vec<(&'static str, String)>,
}

impl Report {
    pub fn to_text(&self) -> String {
        let parts = self.sections().into_iter().map(|section| {
            let mut lines = vec![section.title];
            if !section.rows.is_empty() {
                let header: Vec<String> = section
                    .header
                    .iter()
                    .map(|cell| cell.to_uppercase())
                    .collect();
                let header: Vec<&str> = header.iter().map(String::as_str).collect();
                lines.extend(
                    report::table(&header, section.rows)
                        .lines()
                        .map(str::to_owned),
                );
            }
            lines.extend(section.facts.into_iter().map(|(label, text)| match label {
                "" => text,
                _ => format!("{label}: {text}"),
            }));
            lines.join("\n  ")
        });
        parts.collect::<Vec<_>>().join("\n\n")
    }

    pub fn to_markdown(&self) -> String {
        let parts = self.sections().into_iter().map(|section| {
            let mut text = format!("## {}\n\n", markdown::text(&section.title));
            if !section.rows.is_empty() {
                text += &(markdown::table(&section.header, section.rows) + "\n");
            }
            for (label, fact) in section.facts {
                text += &match label {
                    "" => format!("- {}\n", markdown::text(&fact)),
                    _ => format!("- **{label}**: {}\n", markdown::text(&fact)),
                };
            }
            text.trim_end().to_owned()
        });
        parts.collect::<Vec<_>>().join("\n\n")
    }

    /// What a reviewer must not miss, a line each.
    pub fn warnings(&self) -> BTreeSet<String> {
        let risky = self
            .changes
            .iter()
            .filter(|change| change.risk == Risk::High);
        let risky = risky.map(|change| format!("the change to {} is a high risk", title(change)));
        let breaks = self.compatibility.iter().map(|found| {
            format!(
                "{} {} is {}, which could break images in support",
                found.what, found.name, found.change
            )
        });
        risky.chain(breaks).collect()
    }

    fn sections(&self) -> Vec<Section> {
        let sentences = |title: &str, sentences: &[String]| Section {
            title: title.to_owned(),
            facts: sentences.iter().map(|text| ("", text.clone())).collect(),
            ..Section::default()
        };
        let by_component = self
            .changes
            .chunk_by(|a, b| (&a.component, a.sort) == (&b.component, b.sort));
        let mut components: Vec<&[Change]> = by_component.collect();
        components.sort_by_key(|changes| Reverse(changes.iter().map(|change| change.risk).max()));
        let mut sections = vec![
            sentences("Errors", &self.errors),
            sentences("Notes", &self.notes),
        ];
        sections.push(self.overview(&components));
        sections.extend(components.into_iter().map(|changes| self.analysis(changes)));
        sections.extend([self.compatibility(), self.plans(), self.os_packages()]);
        sections.extend(self.growth.chunk_by(|a, b| a.by == b.by).map(bars));
        sections.push(self.measures());
        sections.retain(|section| !section.rows.is_empty() || !section.facts.is_empty());
        if sections.is_empty() {
            sections.push(Section {
                title: "No differences".to_owned(),
                ..Section::default()
            });
        }
        sections
    }

    fn names(&self, targets: &[String]) -> String {
        targets::summary(targets, &self.targets)
    }

    fn overview(&self, components: &[&[Change]]) -> Section {
        let row = |changes: &&[Change]| {
            let kinds: BTreeSet<_> = changes.iter().map(|change| change.kind).collect();
            let worst = changes.iter().max_by_key(|change| change.risk)?;
            let kinds: Vec<_> = kinds.into_iter().map(|kind| kind.as_str()).collect();
            Some(vec![
                format!("{} ({})", worst.component, worst.sort),
                kinds.join(", "),
                worst.risk.as_str().to_owned(),
            ])
        };
        let mut section = Section::table(
            "Components",
            &["Component", "Change", "Risk"],
            components.iter().filter_map(row),
        );
        if components.len() < 2 {
            section.rows.clear();
        }
        section
    }

    fn analysis(&self, changes: &[Change]) -> Section {
        let Some(worst) = changes.iter().rev().max_by_key(|change| change.risk) else {
            return Section::default();
        };
        let gather = |part: fn(&Change) -> Vec<String>| {
            let mut all: Vec<String> = Vec::new();
            for text in changes.iter().flat_map(part) {
                if !all.contains(&text) {
                    all.push(text);
                }
            }
            all
        };
        let rows = changes.iter().map(|change| {
            let [from, to] =
                [&change.from, &change.to].map(|side| side.clone().unwrap_or("none".to_owned()));
            vec![
                format!("{from} → {to}"),
                change.kind.as_str().to_owned(),
                self.names(&change.targets),
            ]
        });
        let title = format!("Package Update Analysis: {}", title(worst));
        let mut section = Section::table(&title, &["Version change", "Kind", "Targets"], rows);
        let leaving = gather(|change| change.leaves_cache.iter().cloned().collect());
        let pressing = changes
            .iter()
            .filter(|change| change.risk > Risk::Low || worst.risk == Risk::Low);
        let advice: BTreeSet<_> = pressing.map(|change| change.recommendation).collect();
        let size = largest_size_change(changes).filter(|bytes| *bytes != 0);
        let facts = [
            Some((
                "OS variants affected",
                self.names(&gather(|change| change.targets.clone())),
            )),
            Some((
                "OS variants not updated",
                self.names(&gather(|change| change.left_behind.clone())),
            )),
            (!leaving.is_empty()).then(|| ("Leaves the cache", leaving.join(", "))),
            size.map(|bytes| ("Size", signed_bytes(bytes))),
            Some(("Overall risk", worst.risk.as_str().to_owned())),
            Some(("Reason", gather(|change| change.reasons.clone()).join("; "))),
            Some(("Recommendation", Vec::from_iter(advice).join(" "))),
            Some(("", CHANGELOG.to_owned())),
        ];
        section.facts = facts.into_iter().flatten().collect();
        section
    }

    fn compatibility(&self) -> Section {
        let rows = self.compatibility.iter().map(|found| {
            let to = found
                .to
                .as_ref()
                .map(|to| format!(" to {to}"))
                .unwrap_or_default();
            let targets = if found.targets.is_empty() {
                String::new()
            } else {
                self.names(&found.targets)
            };
            vec![
                format!("{} {}", found.what, found.name),
                format!("{}{to}", found.change),
                found.origin.to_string(),
                targets,
            ]
        });
        let mut section = Section::table(
            "Could break images in support",
            &["What", "Change", "Was at", "Targets"],
            rows,
        );
        if !section.rows.is_empty() {
            section.facts.push(("", COMPATIBILITY.to_owned()));
        }
        section
    }

    fn plans(&self) -> Section {
        let rows = self
            .plans
            .iter()
            .map(|change| vec![change.difference.to_string(), self.names(&change.targets)]);
        Section::table("Files, steps and settings", &["Change", "Targets"], rows)
    }

    fn os_packages(&self) -> Section {
        let rows = self.os_packages.iter().map(|package| {
            let [from, to] =
                [&package.from, &package.to].map(|side| side.clone().unwrap_or_default());
            vec![
                package.name.clone(),
                from,
                to,
                package.kind.as_str().to_owned(),
            ]
        });
        Section::table("OS packages", &["Package", "Old", "New", "Kind"], rows)
    }

    fn measures(&self) -> Section {
        let rows = self.measures.iter().map(|measure| {
            let (unit, from, to) = (measure.unit, measure.from, measure.to);
            let change = from.zip(to).map(|(from, to)| match unit {
                Unit::Bytes => signed_bytes((to - from) as i64),
                Unit::Seconds => format!("{:+.1} s", to - from),
            });
            let [from, to] = [from, to].map(|side| side.map(|value| unit.show(value)));
            let cells = [Some(measure.name.clone()), from, to, change];
            cells.map(Option::unwrap_or_default).into()
        });
        Section::table(
            "Sizes and times",
            &["Measure", "Old", "New", "Change"],
            rows,
        )
    }
}

impl Section {
    fn table(
        title: &str,
        header: &[&'static str],
        rows: impl Iterator<Item = Vec<String>>,
    ) -> Self {
        Self {
            title: title.to_owned(),
            header: header.to_vec(),
            rows: rows.collect(),
            facts: Vec::new(),
        }
    }
}

/// `growth` is of one kind. What shrank comes last, with a pale bar.
fn bars(growth: &[Growth]) -> Section {
    const MOST_ROWS: usize = 20;
    const WIDTH: u64 = 24;
    let mut shown = Vec::from_iter(growth);
    shown.sort_by_key(|it| Reverse(it.change_bytes.unsigned_abs()));
    let largest = shown[0].change_bytes.unsigned_abs();
    shown.truncate(MOST_ROWS);
    shown.sort_by_key(|it| Reverse(it.change_bytes));
    let rows = shown.iter().map(|it| {
        let block = if it.change_bytes < 0 { "░" } else { "█" };
        let length = it
            .change_bytes
            .unsigned_abs()
            .saturating_mul(WIDTH)
            .div_ceil(largest);
        let rest = if it.is_rest { " (the rest)" } else { "" };
        let (name, bar) = (format!("{}{rest}", it.name), block.repeat(length as usize));
        vec![name, signed_bytes(it.change_bytes), bar]
    });
    let title = format!("Growth by {}", growth[0].by);
    let mut section = Section::table(&title, &["Name", "Change", ""], rows);
    if let more @ 1.. = growth.len() - section.rows.len() {
        let fact = format!("{more} more are in `--format json`.");
        section.facts.push(("", fact));
    }
    section
}

fn title(change: &Change) -> String {
    match &change.repository {
        Some(repository) => format!("{} ({repository})", change.component),
        None => change.component.clone(),
    }
}

/// On the target where the changes together add most. All of its sizes must be known.
fn largest_size_change(changes: &[Change]) -> Option<i64> {
    let on_target = |target: &String| -> Option<i64> {
        let own = changes
            .iter()
            .filter(|change| change.targets.contains(target));
        own.map(|change| change.size_change_bytes).sum()
    };
    changes
        .iter()
        .flat_map(|change| &change.targets)
        .filter_map(on_target)
        .max()
}

fn signed_bytes(bytes: i64) -> String {
    let sign = if bytes < 0 { '-' } else { '+' };
    format!("{sign}{}", HumanBytes(bytes.unsigned_abs()))
}
