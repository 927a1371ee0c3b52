//! Names steps after what they do, since provisioners have no names.

use crate::import::checkout::name_of;
use crate::import::image::{Action, Step};
use std::collections::BTreeSet;

const LONGEST_STEM: usize = 48;

pub fn assign(steps: &mut [Step]) {
    let stems: Vec<String> = steps.iter().map(stem).collect();
    let mut taken = BTreeSet::new();
    for (step, stem) in steps.iter_mut().zip(&stems) {
        // Runs of one script mostly differ in one variable, such as a phase.
        let is_repeated = stems.iter().filter(|other| *other == stem).count() > 1;
        let detail = step.variables.env.values().next().filter(|_| is_repeated);
        let stem = plain(&detail.map_or(stem.clone(), |detail| format!("{stem}-{detail}")));
        let numbered = (2..).map(|number| format!("{stem}-{number}"));
        let mut names = std::iter::once(stem.clone()).chain(numbered);
        step.name = names
            .find(|name| taken.insert(name.clone()))
            .unwrap_or_default();
    }
}

fn stem(step: &Step) -> String {
    match &step.action {
        _ if !step.name.is_empty() => step.name.clone(),
        _ if step.generalizes => "cleanup".to_owned(),
        Action::Reboot => "reboot".to_owned(),
        Action::Download { to, .. } => format!("download-{}", without_extension(to)),
        Action::Script(path) => without_extension(path).to_owned(),
        Action::Run(text) => {
            let is_framing = |line: &&str| line.starts_with("cd ") || line.starts_with("runuser ");
            let line = text
                .lines()
                .find(|line| !is_framing(line))
                .unwrap_or_default();
            let words = line
                .split_whitespace()
                .map(|word| word.trim_matches(['\'', '"', ';']));
            let words: Vec<&str> = words
                .filter(|word| *word != "sudo" && !word.contains('='))
                .collect();
            match (words.iter().find(|word| word.ends_with(".sh")), &words[..]) {
                (Some(script), _) => without_extension(script).to_owned(),
                (None, [program, .., last]) => {
                    format!("{}-{}", name_of(program), without_extension(last))
                }
                (None, _) => name_of(&words.concat()).to_owned(),
            }
        }
    }
}

fn without_extension(path: &str) -> &str {
    let name = name_of(path);
    name.rsplit_once('.').map_or(name, |(stem, _)| stem)
}

fn plain(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let mut name = words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join("-");
    name.truncate(LONGEST_STEM);
    if name.is_empty() {
        "run".to_owned()
    } else {
        name.to_lowercase()
    }
}
