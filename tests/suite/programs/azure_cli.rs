//! `az-commands.txt` is all that the stand-in for `az` accepts. Here the real one vouches for it.

use crate::support::{Outcome, repository};
use std::process::Command;

fn listed() -> String {
    fs_err::read_to_string(repository("tests/fixtures/azure/az-commands.txt")).unwrap()
}

#[test]
#[ignore = "needs az"]
fn the_real_az_has_every_command_and_flag() {
    let settings = tempfile::tempdir().unwrap();
    let config = "[core]\ncollect_telemetry = no\n[extension]\nuse_dynamic_install = no\n";
    fs_err::write(settings.path().join("config"), config).unwrap();
    for line in listed().lines() {
        let (command, flags) = line.split_once(": ").unwrap();
        // Without this record, which it then spoils, `az` goes online to look for a newer release.
        let checked =
            r#"{"check_time": "2999-01-01 00:00:00.0", "versions": {"core": {"local": "0"}}}"#;
        fs_err::write(settings.path().join("versionCheck.json"), checked).unwrap();
        let mut az = Command::new("az");
        az.args(command.split(' '))
            .arg("--help")
            .env_remove("ARM_CLOUD_METADATA_URL");
        let help = Outcome::of(az.env("AZURE_CONFIG_DIR", settings.path()))
            .succeeds()
            .stdout;
        assert!(help.contains(&format!("az {command} ")), "{help}");
        for flag in flags.split(' ').chain(["--output", "--only-show-errors"]) {
            let headings = help.lines().filter(|line| line.starts_with("    --"));
            let mut headings = headings.map(|line| line.split(" : ").next().unwrap());
            let heading = headings.find(|it| it.split(' ').any(|word| word == flag));
            let heading = heading.unwrap_or_else(|| panic!("`az {command}` has no `{flag}`"));
            assert!(!heading.contains("Deprecated"), "az {command} {heading}");
        }
    }
}

/// So that a flag on a path which no test takes is vouched for too.
#[test]
fn every_flag_in_the_source_is_listed() {
    let used = regex::Regex::new(r#"\.(?:flag|optional|switch|list)\(\s*"(--[a-z-]+)""#).unwrap();
    let (listed, mut count) = (listed(), 0);
    for entry in walkdir::WalkDir::new(repository("src")) {
        let text = std::fs::read_to_string(entry.unwrap().path()).unwrap_or_default();
        for found in used.captures_iter(&text) {
            assert!(
                listed.split_whitespace().any(|flag| flag == &found[1]),
                "{}",
                &found[1]
            );
            count += 1;
        }
    }
    assert!(count > 50);
}
