//! The files of `vhd init --pipelines`, run on the test bed.

use super::upkeep::{DEBIAN, release, version_id};
use crate::support::agent::Run;
use crate::support::bed::{Bed, SUBSCRIPTION};
use crate::support::bed_faults::Fault;
use crate::support::{Outcome, Project, column, read_json};
use serde_json::json;

const WORKSPACE: &str = r#"
targets = ["debian-12-gen2-other", "windows-2022-gen2"]
os.windows.family = "windows"
groups = { pr = ["debian-*"], release = ["*"] }
features = [{ name = "other" }]
"#;
const WINDOWS: &str = r#"
[[set]]
when.os = "windows"
azure.skip_key_vault = true
base = { publisher = "MicrosoftWindowsServer", offer = "windowsserver2022", sku = "2022-datacenter-core-smalldisk-g2", version = "20348.5499.260809" }
"#;
const LINUX_RELEASE: &str = "pipelines/release-linux.yml";
pub const STEPS: [&str; 5] = [
    "Build a candidate",
    "Boot and check it",
    "Scan it for known vulnerabilities",
    "Publish it",
    "Delete temporary resources",
];

pub fn team(bed: &Bed) -> Project {
    let project = Project::bare_on_azure(WORKSPACE).on(bed);
    add(&project, WINDOWS);
    project.vhd("lock").succeeds();
    project.with_pipelines("--pipelines --github-actions")
}

fn add(project: &Project, text: &str) {
    let file = "vhdbuilder/more.toml";
    project.write(file, project.read(file) + text);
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

/// Makes the next deployment fail.
fn refuse_a_vm(bed: &Bed) {
    bed.inject("PUT */virtualMachines/*", Fault::fails("SkuNotAvailable"));
}

#[test]
#[ignore = "needs az, Packer, systemd-nspawn and root"]
fn slow_a_hotfix_is_released_of_one_target_while_another_fails_and_is_cleaned_up() {
    let bed = Bed::start().with_guests();
    let project = team(&bed);
    release(&bed, DEBIAN, "202601.5.3", json!({}));
    refuse_a_vm(&bed);
    let run = Run::of(&project, LINUX_RELEASE, &[("HOTFIX_OF", "202601.05.3")]);
    let failed = run.steps.iter().filter(|step| step.outcome.code != Some(0));
    let [failed] = Vec::from_iter(failed)[..] else {
        panic!("{run:#?}");
    };
    let signature = "variable=VHD_FAILURE_SIGNATURE;]sku-not-available";
    assert!(failed.outcome.stderr.contains(signature), "{failed:#?}");
    assert_eq!(run.titles("debian_12_gen2"), [STEPS[0], STEPS[4]]);
    assert_eq!(run.titles("debian_12_gen2_other"), STEPS);
    bed.assert_nothing_temporary_is_left();

    assert_eq!(run.outputs["version.VHD_TAG"], "v0.20260105.4");
    let latest = project.json("release latest debian-*");
    assert_eq!(column(&latest, "version"), ["202601.05.3", "202601.05.4"]);
    let folder = &run.artifacts["debian-12-gen2-other-1"];
    let info = format!("{folder}/debian-12-gen2-other/202601.05.4/vhd-publishing-info.json");
    assert_eq!(read_json(info)["image_version"], "202601.05.4");
}

#[test]
#[ignore = "needs az, Packer and root"]
fn slow_a_release_that_the_quota_cannot_hold_starts_no_build() {
    let bed = Bed::start();
    let project = team(&bed);
    bed.facts(json!({ "quota": { "cores": 3 } }));
    let run = Run::of(&project, LINUX_RELEASE, &[]);
    let last = run.steps.last().unwrap();
    assert!(
        run.failed && last.job == "plan" && last.outcome.stderr.contains("quota"),
        "{run:#?}"
    );
    assert!(bed.requests_like("PUT *").is_empty());
}

#[test]
#[ignore = "needs az, Packer and root"]
fn slow_the_windows_release_takes_its_version_from_the_patch_level() {
    let bed = Bed::start();
    let project = team(&bed);
    // The version is settled by the time that the build asks for its group.
    let refusal = Fault::error(403, "RequestDisallowedByPolicy");
    bed.inject("PUT */resourcegroups/vhd-build-*", refusal);
    let run = Run::of(&project, "pipelines/release-windows.yml", &[]);
    assert_eq!(
        run.titles("windows_2022_gen2"),
        [STEPS[0], STEPS[4]],
        "{run:#?}"
    );
    let group = bed.wait_for_request("PUT */resourcegroups/vhd-build-windows-*");
    let version = group.body["tags"]["vhd-version"].as_str().unwrap();
    assert!(version.starts_with("20348.5499."), "{version}");
    bed.assert_nothing_temporary_is_left();
}

#[test]
#[ignore = "needs az, Packer, systemd-nspawn, git and root"]
fn slow_the_gate_builds_what_a_change_affects_and_publishes_nothing() {
    let bed = Bed::start().with_guests();
    let project = team(&bed);
    commit(&project);
    project.write("vhdbuilder/notes.md", "Changes no image.");
    commit(&project);
    let run = Run::of(&project, "pipelines/pr.yml", &[]).succeeds();
    assert!(run.steps.iter().all(|step| step.job == "plan"), "{run:#?}");

    add(
        &project,
        &format!("[[step]]\nname = 'new'\nrun = 'true'\nwhen.target = '{DEBIAN}'\n"),
    );
    commit(&project);
    let on_azure = json!({ "local": false });
    let run = Run::with(&project, "pipelines/pr.yml", &on_azure, &[]).succeeds();
    assert!(run.test_results[0].contains(r#"failures="0""#));
    assert_eq!(run.outputs["targets.VHD_TARGET_COUNT"], "1");
    assert_eq!(
        run.titles("debian_12_gen2"),
        [0, 1, 2, 4].map(|at| STEPS[at])
    );
    assert!(
        bed.requests_like(&format!("PUT {}", version_id(DEBIAN, "*")))
            .is_empty()
    );
    bed.assert_nothing_temporary_is_left();
}

#[test]
#[ignore = "needs az, Packer and root"]
fn a_release_of_nothing_fails_before_it_signs_in() {
    let bed = Bed::start();
    let project = Project::extending("groups.release = ['debian-12-gen2']").on(&bed);
    let project = project.with_pipelines("--pipelines");
    let run = Run::of(&project, "pipelines/release-windows.yml", &[]);
    assert!(run.failed);
    assert_eq!(run.steps.last().unwrap().title, "List the targets");
}

#[test]
#[ignore = "needs az and root"]
fn the_clean_up_deletes_what_a_dead_agent_left() {
    let bed = Bed::start();
    let project = Project::extending("").on(&bed);
    let project = project.with_pipelines("--pipelines");
    let left = format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/vhd-build-left");
    let tags = json!({ "vhd-target": DEBIAN, "vhd-temporary": "2020-01-01T00:00:00Z" });
    bed.put(&left, json!({ "location": "eastus", "tags": tags }));
    Run::of(&project, "pipelines/clean-up.yml", &[]).succeeds();
    bed.settle();
    assert!(bed.get(&left).is_null());
}
