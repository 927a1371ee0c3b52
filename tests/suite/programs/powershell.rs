//! Runs the scripts in `tests/powershell/`.

use crate::support::{Outcome, repository};
use std::process::Command;

fn passes(name: &str) {
    let outcome = Outcome::of(
        Command::new("pwsh")
            .args(["-NoProfile", "-NonInteractive", "-File"])
            .arg(repository(&format!("tests/powershell/{name}.tests.ps1")))
            .env("VHD", env!("CARGO_BIN_EXE_vhd"))
            .env("POWERSHELL_TELEMETRY_OPTOUT", "1")
            // Each pwsh is short-lived, and would spend a fifth of its time on profiling itself.
            .env("DOTNET_TieredPGO", "0")
            .env_remove("TF_BUILD"),
    )
    .succeeds();
    assert!(outcome.stdout.ends_with("all passed\n"), "{outcome:?}");
}

#[test]
#[ignore = "needs pwsh"]
fn every_file_parses_and_keeps_to_windows_powershell() {
    passes("syntax");
}

#[test]
#[ignore = "needs pwsh"]
fn the_runner_does_what_is_rendered() {
    passes("runner");
}

#[test]
#[ignore = "needs pwsh, jq, curl and busybox"]
fn builtins_steps_make_an_image() {
    passes("image");
}

#[test]
#[ignore = "needs pwsh"]
fn provisioning_keeps_the_rules_of_phases_markers_and_results() {
    passes("provision");
}
