//! The generated gates of a pull request, with real local builds.

use crate::support::agent::Run;
use crate::support::images::TARGET;
use crate::support::runner::play;
use crate::support::{Project, runner_output};
use serde_json::json;

const LOCAL: [&str; 3] = [
    "Build it here",
    "Boot and check it",
    "Scan it for known vulnerabilities",
];
const MORE: &str = "vhdbuilder/more.toml";
const GROUPS: &str = "groups = { pr = ['*'], release = ['*'] }\n";

/// Its last commit adds the workspace.
fn team() -> Project {
    let project = Project::empty().file("README", "").committed();
    let ours = Project::bare(GROUPS).file(".gitignore", "/.cache\n/.agent\n");
    std::fs::rename(project.path(".git"), ours.path(".git")).unwrap();
    ours.with_pipelines("--pipelines --github-actions")
        .committed()
}

#[test]
#[ignore = "needs Packer, systemd-nspawn, QEMU, git and root"]
fn slow_azure_pipelines_builds_and_tests_on_the_agent() {
    let run = Run::with(&team(), "pipelines/pr.yml", &json!({ "azure": false }), &[]).succeeds();
    assert_eq!(run.titles("debian_12_gen2"), LOCAL);
    assert!(run.test_results[0].contains(r#"failures="0""#));
}

#[test]
#[ignore = "needs Packer, systemd-nspawn, QEMU, git and root"]
fn slow_github_actions_builds_and_tests_what_a_change_affects() {
    let project = team();
    let run = play(&project, "vhd-pr.yml", json!({})).succeeds();
    assert_eq!(run.titles(TARGET), LOCAL);
    let junit = run.artifacts["debian-12-gen2-1"].lines().next().unwrap();
    assert!(project.read(junit).contains(r#"failures="0""#));
    let summary = project.read(&format!(".agent/{TARGET}/STEP_SUMMARY"));
    assert!(summary.contains("| Step |") && summary.contains("checks passed"));
}

#[test]
#[ignore = "needs git and shellcheck"]
fn a_change_that_affects_no_target_passes_githubs_gate_without_a_build() {
    let project = Project::extending("").with_pipelines("--github-actions");
    let project = project.committed().file("README", "").committed();
    let run = play(&project, "vhd-pr.yml", json!({})).succeeds();
    assert_eq!(run.outputs["plan.count"], "0");
    assert_eq!(run.titles("Images"), ["Judge the other jobs"]);
    assert!(
        project
            .read(".agent/Plan/STEP_SUMMARY")
            .starts_with("# What this change does")
    );
}

#[test]
#[ignore = "needs Packer, systemd-nspawn, git and root"]
fn slow_a_failed_build_closes_githubs_gate_and_its_guest_commands_nothing() {
    let step = r"printf '::add-mask::a\n\r ::stop-commands::b\n##[add-mask]c\n'; exit 3";
    let step = format!("{GROUPS}[[step]]\nname = 'chatty'\nrun = '''{step}'''\n");
    let project = team().file(MORE, step).committed();
    let mut run = play(&project, "vhd-pr.yml", json!({}));
    assert_eq!(run.titles(TARGET), LOCAL[..1]);
    run.steps.pop().unwrap().outcome.exits(1, &[]);
    let build = run.steps.pop().unwrap().outcome.exits(1, &["add-mask::a"]);
    let found = runner_output::commands(&(build.stdout + &build.stderr));
    let mut names = Vec::from_iter(found.iter().map(|command| &*command.name));
    names.sort_unstable();
    names.dedup();
    assert_eq!(names, ["endgroup", "error", "group"]);
    let logs = run.artifacts["debian-12-gen2-1"].lines().last().unwrap();
    assert!(
        project
            .read(&format!("{logs}/{TARGET}/build.log"))
            .contains("chatty")
    );
}
