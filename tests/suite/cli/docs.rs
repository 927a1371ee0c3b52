//! The manual's examples work, and its links lead somewhere.

use crate::support::{Project, repository};
use regex::Regex;
use std::path::PathBuf;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(repository("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths = docs.chain([repository("README.md")]);
    paths
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let fenced = page.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

#[test]
fn each_manifest_of_the_workspace_pages_plans_every_target() {
    let named_file = Regex::new(r#"(?m)^(?:from|script) = "([^"]+)""#).unwrap();
    for page in [
        "README.md",
        "docs/workspaces.md",
        "docs/builds.md",
        "docs/kubeadm.md",
        "docs/declarations.md",
        "docs/machines.md",
        "docs/testing.md",
        "docs/scanning.md",
        "docs/serve.md",
    ] {
        let text = std::fs::read_to_string(repository(page)).unwrap();
        for example in blocks(&text, "toml") {
            let project = match example.starts_with("format") {
                true => Project::with_manifest(example),
                false => Project::extending(example),
            };
            for file in named_file.captures_iter(example) {
                project.write(&file[1].replace('*', "any"), "true\n");
            }
            project.write("vhdbuilder/vendor.asc", super::declarations::KEY);
            let outcome = project.vhd("matrix").succeeds();
            assert_eq!(outcome.stderr, "", "{page}");
        }
    }
}

#[test]
fn each_command_line_is_one_that_vhd_takes() {
    let mut count = 0;
    for (path, page) in pages() {
        let scripts = ["sh", "bash", "console"]
            .into_iter()
            .flat_map(|language| blocks(&page, language));
        for script in scripts.map(|script| script.replace("\\\n", " ")) {
            for line in script
                .lines()
                .filter_map(|line| line.trim_start_matches("$ ").strip_prefix("vhd "))
            {
                // Flags are checked before `--help` is acted on, and nothing runs.
                let ends = [" #", " |", " >", " -- ", " &&"];
                let line = ends
                    .iter()
                    .fold(line, |line, end| line.split(end).next().unwrap());
                let outcome = Project::empty().vhd(&format!("{line} --help"));
                assert_eq!(
                    outcome.code,
                    Some(0),
                    "{}: vhd {line}\n{}",
                    path.display(),
                    outcome.stderr
                );
                count += 1;
            }
        }
    }
    assert!(count > 10);
}

#[test]
fn links_lead_to_files() {
    let link = Regex::new(r"\]\(([^):#]+)[#)]").unwrap();
    for (path, page) in pages() {
        for target in link.captures_iter(&page) {
            assert!(
                path.with_file_name(&target[1]).exists(),
                "{}: {}",
                path.display(),
                &target[1]
            );
        }
    }
}
