//! What a guest can do to a pipeline's log, under real Packer.

use crate::support::agent::commands;
use crate::support::{Outcome, Project};
use std::path::Path;

/// Every spelling but base64 keeps one of these whole.
const PARTS: [&str; 3] = ["Zq7first", "Xw9second", "Kv3third"];
const SECRET: &str = "Zq7first,it's \"Xw9second\" & $more\nKv3third";
const BASE64_START: &str = "WnE3Zmlyc3Qs";

const SCRIPT: &str = r###"#!/bin/bash
echo "plain $LICENCE"
echo "stderr $LICENCE" >&2
echo unquoted $LICENCE
printf 'quoted %q\n' "$LICENCE"
printf %s "$LICENCE" | base64
jq --null-input env.LICENCE
(set -x; : "$LICENCE")
printf '%s\033[0m%s\n' "${LICENCE:0:3}" "${LICENCE:3}"
echo "vhd-warning ${LICENCE%%$'\n'*} ##vso[task.prependpath]/guest"
echo '##vso[task.setvariable variable=GUEST]1'
echo 'late ##VSO[task.complete result=Succeeded;]' >&2
printf '##\033[0mvso[task.setvariable variable=GUEST]2\r##[error]of the guest\n'
[[ $ENDING != badly ]] || { echo "No space left on device: $LICENCE ##vso[task.complete]"; exit 3; }
"###;

fn build(ending: &str, packer: Option<&Path>) -> (Project, Outcome) {
    let project = Project::bare(&format!(
        "[[set]]\nlocal.inspect = false\n\
         [[step]]\nname = 'chatty'\nscript = 'chatty.sh'\nsecrets = ['LICENCE']\nenv.ENDING = '{ending}'"
    ));
    let mut path = std::env::var("PATH").unwrap();
    if let Some(packer) = packer {
        path = format!("{}:{path}", packer.parent().unwrap().display());
    }
    let project = project.file("chatty.sh", SCRIPT).file("agent/.keep", "");
    let temporary = project.path("agent").display().to_string();
    let project = project
        .env("PATH", &path)
        .env("AGENT_TEMPDIRECTORY", &temporary);
    let project = project.env("TF_BUILD", "True").env("LICENCE", SECRET);
    let outcome = project.build("--builder nspawn --format json");
    (project, outcome)
}

/// Checks both streams, and every file that was written except the disk.
fn assert_harmless(project: &Project, outcome: &Outcome) {
    let streams = format!("{}\n{}", outcome.stdout, outcome.stderr);
    assert!(
        streams.contains("quoted $'***")
            && streams.contains("**vso[task.setvariable variable=GUEST]1"),
        "{streams}"
    );
    assert!(!streams.contains("##[error]"), "{streams}");
    for command in commands(&streams) {
        let is_ours = match command.name.as_str() {
            "task.setvariable" => command.properties["variable"].starts_with("VHD_"),
            name => [
                "task.logissue",
                "task.setprogress",
                "task.uploadsummary",
                "task.uploadfile",
            ]
            .contains(&name),
        };
        assert!(is_ours, "{command:?}");
    }
    let mut texts = vec![streams];
    for folder in ["out", "agent", ".cache/failed"] {
        for entry in walkdir::WalkDir::new(project.path(folder))
            .into_iter()
            .flatten()
        {
            if entry.file_type().is_file() && entry.path().extension() != Some("vhd".as_ref()) {
                let text = fs_err::read_to_string(entry.path()).unwrap();
                assert!(commands(&text).is_empty(), "{text}");
                texts.push(text);
            }
        }
    }
    assert!(texts.len() > 3);
    for text in texts {
        for part in PARTS.iter().chain([&BASE64_START]) {
            assert!(!text.contains(part), "`{part}` is in:\n{text}");
        }
    }
}

#[test]
#[ignore = "needs Packer and nspawn"]
fn a_guest_that_prints_a_secret_and_commands_leaks_and_triggers_nothing() {
    let (project, outcome) = build("well", None);
    let outcome = outcome.exits(
        0,
        &[
            "##[group]Output of step chatty",
            "##[endgroup]",
            "=VHD_BUILD_FOLDER;",
        ],
    );
    assert_harmless(&project, &outcome);
}

#[test]
#[ignore = "needs both versions of Packer, and nspawn"]
fn nor_does_one_that_fails_and_its_saved_logs_give_the_same_diagnosis() {
    let current = std::env::var_os("VHD_TEST_CURRENT_PACKER").expect("VHD_TEST_CURRENT_PACKER");
    for packer in [None, Some(Path::new(&current))] {
        let (project, outcome) = build("badly", packer);
        let outcome = outcome.exits(
            1,
            &[
                "stage: provision, in `chatty`",
                "signature: disk-full-linux",
            ],
        );
        assert_harmless(&project, &outcome);

        let attached = commands(&outcome.stderr)
            .into_iter()
            .find(|it| it.name == "task.uploadfile");
        let console: Vec<&str> = outcome
            .stderr
            .lines()
            .filter(|line| !line.starts_with("##vso"))
            .collect();
        project.write("console.log", console.join("\n"));
        for log in [attached.unwrap().data.as_str(), "console.log"] {
            let found = project.json(&format!("triage '{log}'"));
            assert_eq!(
                [&found["signature"], &found["step"]],
                ["disk-full-linux", "chatty"],
                "{log}"
            );
        }
    }
}
