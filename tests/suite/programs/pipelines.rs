//! The files of `vhd init --pipelines`, run against the stand-ins for Azure.

use crate::support::agent::Run;
use crate::support::{Outcome, Project, column, read_json};
use serde_json::json;

const WORKSPACE: &str = r#"
format = 1
targets = ["debian-12-gen2", "debian-13-gen2", "windows-2022-gen2"]
os = { debian.family = "linux", windows.family = "windows" }
groups = { pr = ["debian-*"], release = ["*"] }

[[set]]
base = { publisher = "p", offer = "o", sku = "s", version = "20348.5499.260809" }
azure.vm_size = "Standard_D2s_v5"
"#;
const RELEASE_STEPS: [&str; 4] = [
    "Build a candidate",
    "Boot and check it",
    "Publish it",
    "Delete temporary resources",
];

fn team() -> Project {
    let project = Project::with_manifest(WORKSPACE).on_azure();
    project.vhd("init --pipelines").succeeds();
    project
}

fn commit(project: &Project) {
    let git = "git init -q && git add vhdbuilder pipelines && git -c user.name=t -c user.email=t@example.com commit -qm t";
    Outcome::of(
        std::process::Command::new("sh")
            .args(["-c", git])
            .current_dir(project.path("")),
    )
    .succeeds();
}

fn released(project: &Project) -> serde_json::Value {
    project.json("release supported")
}

#[test]
#[ignore = "needs jq"]
fn the_linux_release_publishes_one_version_of_each_target_and_a_hotfix_the_next_patch() {
    let project = team();
    let run = Run::of(&project, "pipelines/release-linux.yml", &[]).succeeds();
    assert_eq!(run.titles("debian_13_gen2"), RELEASE_STEPS);
    let version = run.outputs["version.VHD_VERSION"].as_str();
    assert_eq!(
        column(&released(&project), "target"),
        ["debian-12-gen2", "debian-13-gen2"]
    );
    assert_eq!(column(&released(&project), "version"), [version; 2]);
    let records = format!(
        "{}/debian-12-gen2/{version}",
        run.artifacts["debian-12-gen2-1"]
    );
    assert_eq!(
        read_json(format!("{records}/vhd-publishing-info.json"))["image_version"],
        version
    );
    assert_eq!(project.groups(), ["images"]);

    project.add_version("nodes", "debian-13-gen2", "202601.5.3", json!({}));
    let hotfix = Run::of(
        &project,
        "pipelines/release-linux.yml",
        &[("HOTFIX_OF", "202601.05.3")],
    )
    .succeeds();
    assert_eq!(hotfix.outputs["version.VHD_TAG"], "v0.20260105.4");
    assert!(
        project
            .versions("debian-12-gen2")
            .contains(&"202601.05.4".to_owned())
    );
}

#[test]
#[ignore = "needs jq"]
fn the_windows_release_takes_its_version_from_the_patch_level() {
    let project = team();
    let run = Run::of(&project, "pipelines/release-windows.yml", &[]).succeeds();
    assert_eq!(run.titles("windows_2022_gen2"), RELEASE_STEPS);
    let released = released(&project);
    assert_eq!(column(&released, "target"), ["windows-2022-gen2"]);
    assert!(column(&released, "version")[0].starts_with("20348.5499."));
}

#[test]
#[ignore = "needs jq"]
fn a_target_that_fails_is_cleaned_up_and_not_published_and_stops_no_other() {
    let project = team();
    project.spoil("packer", &["ERROR: -> SkuNotAvailable : no such size"]);
    let run = Run::of(&project, "pipelines/release-linux.yml", &[]);
    assert_eq!(
        run.titles("debian_12_gen2"),
        [RELEASE_STEPS[0], RELEASE_STEPS[3]]
    );
    let failed: Vec<_> = run
        .steps
        .iter()
        .filter(|step| step.outcome.code != Some(0))
        .collect();
    assert_eq!(failed.len(), 1, "{failed:#?}");
    assert!(
        failed[0]
            .outcome
            .stderr
            .contains("variable=VHD_FAILURE_SIGNATURE;]sku-not-available")
    );
    assert_eq!(column(&released(&project), "target"), ["debian-13-gen2"]);
}

#[test]
#[ignore = "needs jq and git"]
fn the_gate_builds_what_a_change_affects_and_publishes_nothing() {
    let project = team();
    commit(&project);
    project.write("vhdbuilder/notes.md", "Changes no image.");
    commit(&project);
    let run = Run::of(&project, "pipelines/pr.yml", &[]).succeeds();
    assert!(run.steps.iter().all(|step| step.job == "plan"), "{run:#?}");

    let step = "[[step]]\nname = 'new'\nrun = 'true'\nwhen.target = 'debian-13-gen2'";
    project.write("vhdbuilder/vhd.toml", format!("{WORKSPACE}\n{step}"));
    commit(&project);
    let run = Run::of(&project, "pipelines/pr.yml", &[]).succeeds();
    assert_eq!(run.outputs["targets.VHD_TARGET_COUNT"], "1");
    assert_eq!(
        run.titles("debian_13_gen2"),
        [0, 1, 3].map(|at| RELEASE_STEPS[at])
    );
    assert_eq!(released(&project), json!([]));
}

#[test]
#[ignore = "needs jq"]
fn the_clean_up_deletes_what_a_dead_agent_left() {
    let project = team();
    project.add_group(
        "vhd-build-left",
        json!({"vhd-target": "debian-12-gen2", "vhd-temporary": "2020-01-01T00:00:00Z"}),
    );
    Run::of(&project, "pipelines/clean-up.yml", &[]).succeeds();
    assert_eq!(project.groups(), ["images"]);
}
