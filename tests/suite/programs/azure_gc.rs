use crate::support::{Project, column};
use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

fn aged(hours: i64) -> Value {
    let made = (Utc::now() - TimeDelta::hours(hours)).to_rfc3339();
    json!({ "vhd-target": "debian-12-gen2", "vhd-temporary": made })
}

fn with(mut tags: Value, name: &str, value: &str) -> Value {
    tags[name] = json!(value);
    tags
}

#[test]
#[ignore = "needs jq"]
fn only_old_groups_with_our_tags_are_deleted_and_only_on_request() {
    let project = Project::empty().on_azure();
    project.add_group("vhd-build-old", aged(13));
    project.add_group("vhd-build-running", aged(11));
    project.add_group("vhd-build-from-the-future", aged(-100));
    project.add_group("vhd-build-unreadable", with(aged(99), "vhd-temporary", "0"));
    project.add_group(
        "vhd-build-timeless",
        json!({ "vhd-target": "debian-12-gen2" }),
    );
    project.add_group("vhd-build-held", with(aged(99), "gc.skip", "True"));
    project.add_group("vhd-untagged", json!(null));
    project.add_group("with-copied-tags", aged(99));
    let mut groups = project.groups();

    let listed = project.json("gc");
    let states = column(&listed, "state");
    assert_eq!(states, ["kept", "kept", "due", "kept", "kept", "kept"]);
    assert_eq!(project.groups(), groups);

    project.vhd("gc --delete").succeeds();
    groups.retain(|name| name != "vhd-build-old");
    assert_eq!(project.groups(), groups);
}

#[test]
#[ignore = "needs jq"]
fn old_candidates_of_our_gallery_are_deleted_and_releases_never() {
    let project = Project::empty().on_azure();
    project.add_version("nodes", "d", "0.20260101.1", aged(8 * 24));
    project.add_version("nodes", "d", "0.20260101.2", aged(6 * 24));
    project.add_version("nodes", "d", "0.20260101.3", json!(null));
    project.add_version("nodes", "d", "202601.05.0", aged(999));
    project.add_version("theirs", "d", "0.20260101.1", aged(999));
    assert_eq!(
        column(&project.json("gc --delete"), "state"),
        ["deleted", "kept"]
    );
    assert_eq!(
        project.versions("d"),
        ["0.20260101.2", "0.20260101.3", "202601.05.0"]
    );
    assert_eq!(project.az_calls("sig image-version delete").len(), 1);
}

#[test]
#[ignore = "needs jq"]
fn a_failed_deletion_stops_no_other_and_fails_the_command() {
    let project = Project::empty().on_azure();
    project.add_group("vhd-build-a", aged(99));
    project.add_group("vhd-build-b", aged(99));
    project.spoil("group delete", &["(ScopeLocked) The scope is locked."]);
    project
        .vhd("gc --delete")
        .exits(1, &["ScopeLocked", "1 could not be deleted"]);
    assert_eq!(project.groups(), ["images", "vhd-build-a"]);
}

#[test]
fn arguments_that_would_delete_running_builds_are_refused() {
    let project = Project::empty().on_azure();
    for arguments in [
        "--run ''",
        "--run '$(VHD_RUN_ID)'",
        "--group-hours 5",
        "--candidate-days 0",
    ] {
        project
            .vhd(&format!("gc --delete {arguments}"))
            .exits(2, &[]);
    }
    assert!(project.az_calls("").is_empty());
}
