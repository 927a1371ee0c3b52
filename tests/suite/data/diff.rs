//! `vhd diff` on real edits of AgentBaker's `components.json`, and on its published BOMs.

use crate::cli::diff::lines;
use crate::support::{Project, column, data};
use serde_json::{Value, json};

fn diff(old: &str, new: &str) -> Value {
    let [old, new] = [old, new].map(|name| data(&format!("agentbaker/{name}")));
    Project::empty().json(&format!("diff '{}' '{}'", old.display(), new.display()))
}

fn edit(name: &str) -> Value {
    diff(
        &format!("changes/{name}.old.json"),
        &format!("changes/{name}.new.json"),
    )
}

fn of_component(report: &Value, name: &str) -> Value {
    let changes = report["changes"].as_array().unwrap().iter();
    json!({ "changes": changes.filter(|change| change["component"] == name).collect::<Vec<_>>() })
}

/// The OS and version of each target in a list.
fn systems(targets: &Value) -> Vec<&str> {
    let names = targets
        .as_array()
        .unwrap()
        .iter()
        .map(|name| name.as_str().unwrap());
    let mut systems: Vec<&str> = names
        .map(|name| name.split("-gen").next().unwrap())
        .collect();
    systems.dedup();
    systems
}

#[test]
#[ignore = "needs VHD_TEST_DATA"]
fn latest_becoming_previous_is_one_upgrade_for_each_family() {
    let report = edit("latest-becomes-previous");
    assert_eq!(
        lines(&report),
        ["3.6 3.10.2 minor medium", "3.10.1 3.10.2 patch low"]
    );
    assert_eq!(
        systems(&report["changes"][1]["targets"]),
        ["windows-2022", "windows-2025"]
    );
    assert_eq!(report["changes"][0]["leaves_cache"], json!([]));
}

#[test]
#[ignore = "needs VHD_TEST_DATA"]
fn a_new_location_is_a_move() {
    let moved = "/opt/credentialprovider/downloads /opt/azure-acr-credential-provider/downloads moved medium";
    assert_eq!(lines(&edit("location-moves")), [moved]);
}

#[test]
#[ignore = "needs VHD_TEST_DATA"]
fn a_bump_of_one_release_leaves_the_others_behind() {
    let report = edit("one-release");
    assert_eq!(
        lines(&report),
        ["2.3.2-ubuntu24.04u1 2.3.2-ubuntu24.04u2 revision high"]
    );
    assert_eq!(systems(&report["changes"][0]["targets"]), ["ubuntu-24.04"]);
    let behind = systems(&report["changes"][0]["left_behind"]);
    assert!(
        behind.contains(&"ubuntu-22.04") && behind.contains(&"azurelinux-3"),
        "{behind:?}"
    );
}

#[test]
#[ignore = "needs VHD_TEST_DATA"]
fn a_release_follows_its_candidates() {
    let kubelet = of_component(&edit("release-candidate"), "kubelet");
    assert_eq!(
        lines(&kubelet),
        [
            "1.34.0~rc.1-ubuntu20.04u1 1.34.0-ubuntu20.04u1 patch high",
            "1.34.0~rc.1-ubuntu22.04u1 1.34.0-ubuntu22.04u1 patch high",
            "1.34.0~rc.1-ubuntu24.04u1 1.34.0~rc.2-ubuntu24.04u1 patch high",
        ]
    );
    assert!(column(&kubelet["changes"], "recommendation")[2].contains("pre-release"));
}

#[test]
#[ignore = "needs VHD_TEST_DATA"]
fn removed_minors_are_not_taken_for_upgrades() {
    let report = edit("removal");
    assert_eq!(column(&report["changes"], "kind"), ["removed"; 32]);
    assert_eq!(
        column(&of_component(&report, "kubelet")["changes"], "risk"),
        ["high"; 16]
    );
}

#[test]
#[ignore = "needs VHD_TEST_DATA"]
fn a_new_packaging_is_a_revision() {
    let report = edit("revision");
    assert_eq!(column(&report["changes"], "kind"), ["revision"; 4]);
    assert_eq!(
        systems(&report["changes"][0]["left_behind"]),
        ["azurelinux-3"]
    );
}

#[test]
#[ignore = "needs VHD_TEST_DATA"]
fn two_published_boms_show_a_month_of_changes() {
    let [old, new] = [".202607.20.0", ""]
        .map(|version| format!("released/2404gen2containerd{version}.image-bom.json"));
    let report = diff(&old, &new);
    let of = |name| lines(&of_component(&report, name));
    assert_eq!(
        of("kube-proxy"),
        [
            "v1.34.9-4 v1.34.10-1 patch high",
            "v1.35.6-4 v1.35.7-1 patch high",
            "v1.33.13-4 v1.33.7-16 downgrade high",
            "- v1.36.3-1 added high",
        ]
    );
    assert_eq!(of("agent"), ["v0.32.1-2 v0.32.1-11 revision low"]);
    assert_eq!(
        column(&of_component(&report, "images")["changes"], "kind"),
        ["minor"; 3]
    );
    assert_eq!(
        column(&of_component(&report, "azure-cns")["changes"], "kind"),
        ["patch", "removed", "moved"]
    );
    assert_eq!(
        column(&of_component(&report, "pause")["changes"], "kind"),
        ["minor", "moved"]
    );
    assert_eq!([of("coredns"), of("aks-node-ca-watcher")], [[""; 0]; 2]);
    assert_eq!(
        report["changes"][0]["targets"],
        json!(["ubuntu-24.04-gen2"])
    );
}
