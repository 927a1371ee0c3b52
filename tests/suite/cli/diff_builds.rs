//! `vhd diff` of builds, BOMs and test reports, and its limits on times and sizes.

use super::diff::lines;
use crate::support::review::small_workspace;
use crate::support::{Project, column, read_json};
use serde_json::{Value, json};

fn bom(images: &[(&str, &str, u32)]) -> String {
    let images = images
        .iter()
        .map(|(tag, id, bytes)| json!({ "id": id, "bytes": bytes, "repoTags": [tag] }));
    json!({ "sku": "a", "imageVersion": "202601.05.0", "imageBom": images.collect::<Vec<_>>() })
        .to_string()
}

fn with_build(
    project: Project,
    folder: &str,
    seconds: [f64; 2],
    disk: u32,
    packages: &[(&str, &str)],
) -> Project {
    let record = json!({
        "format": 1, "target": "acl-gen2", "image_version": "202601.05.0", "fingerprint": folder,
        "builder": "qemu", "sku": "a", "definition": "a", "started_at": "2026-01-05T00:00:00Z",
        "image": { "name": "acl-gen2", "os": "acl", "family": "linux", "arch": "amd64", "generation": 2, "features": [] },
        "seconds": 1, "base": { "kind": "cloud-image", "source": "a", "sha256": "a" }, "tools": {},
        "files": [{ "from": "a", "to": "/etc/a", "mode": "0644", "sha256": folder, "transient": false }],
        "steps": [{ "name": "long", "seconds": seconds[0] }, { "name": "short", "seconds": seconds[1] }],
        "warnings": [], "hosts": [], "tasks": [], "outputs": {}, "disk_used_bytes": disk,
    });
    let packages = packages.iter().map(|(name, version)| {
        json!({ "type": "library", "name": name, "version": version, "purl": format!("pkg:deb/debian/{name}") })
    });
    let sbom = json!({ "bomFormat": "CycloneDX", "components": packages.collect::<Vec<_>>() });
    project
        .file(&format!("{folder}/build.json"), record.to_string())
        .file(&format!("{folder}/sbom.cdx.json"), sbom.to_string())
}

fn two_builds(seconds: [f64; 2], disk: u32) -> Project {
    let project = with_build(
        small_workspace(),
        "old",
        [100.0, 1.0],
        1000,
        &[("jq", "1.7~rc1-1"), ("ftp", "1"), ("sed", "4")],
    );
    with_build(
        project,
        "new",
        seconds,
        disk,
        &[("jq", "1.7-1"), ("sed", "4")],
    )
}

#[test]
fn builds_show_packages_files_disk_and_times() {
    let project = two_builds([90.0, 1.0], 1100);
    let report = project.json("diff old new/build.json");
    assert_eq!(
        report["os_packages"],
        json!([
            { "name": "ftp", "from": "1", "to": null, "kind": "removed" },
            { "name": "jq", "from": "1.7~rc1-1", "to": "1.7-1", "kind": "patch" },
        ])
    );
    assert_eq!(column(&report["plans"], "name"), ["/etc/a"]);
    assert_eq!(
        column(&report["measures"], "name"),
        ["disk in use", "step long", "step short"]
    );
    let text = project.vhd("diff old new").succeeds().stdout;
    assert!(
        text.contains("+100 B") && text.contains("-10.0 s"),
        "{text}"
    );
}

#[test]
fn limits_allow_for_noise_and_fail_past_it() {
    let guarded = "diff old new --max-slowdown 20 --max-growth 5";
    two_builds([120.0, 6.0], 1050).vhd(guarded).succeeds();
    two_builds([121.0, 1.0], 1000)
        .vhd(guarded)
        .exits(1, &["step long went from 100.0 s to 121.0 s"]);
    two_builds([100.0, 1.0], 1051)
        .vhd(guarded)
        .exits(1, &["disk in use", "--max-growth 5"]);
    two_builds([100.0, 3.0], 1000)
        .vhd(&format!("{guarded} --noise 1"))
        .exits(1, &["step short"]);
}

const MIB: i64 = 1 << 20;

fn with_keys(project: &Project, folder: &str, keys: Value) {
    let path = format!("{folder}/build.json");
    let mut record = read_json(project.path(&path));
    let members = record.as_object_mut().unwrap();
    members.extend(keys.as_object().unwrap().clone());
    project.write(&path, record.to_string());
}

/// The figure from before generalisation doubles, and the finished image grows by 4%.
fn measured_builds() -> Project {
    let project = two_builds([100.0, 1.0], 2000);
    let old = json!({
        "bytes": 1000 * MIB, "mounts": ["/"], "unlisted_folder_bytes": MIB,
        "folders": { "/usr": 900 * MIB, "/usr/lib": 500 * MIB, "/var": 100 * MIB },
        "packages": { "ftp": 8 * MIB, "sed": MIB },
        "images": { "r.test/a:1": 50 * MIB },
    });
    let new = json!({
        "bytes": 1040 * MIB, "mounts": ["/"], "unlisted_folder_bytes": MIB,
        "folders": { "/usr": 892 * MIB, "/usr/lib": 492 * MIB, "/var": 112 * MIB, "/<b>|": 36 * MIB },
        "packages": { "sed": MIB }, "components": { "agent": 36 * MIB },
        "images": { "r.test/a:2": 62 * MIB },
    });
    for (folder, size, digest) in [("old", old, "1"), ("new", new, "2")] {
        let steps = json!({ "long": digest, "short": "0" });
        with_keys(
            &project,
            folder,
            json!({ "size": size, "step_digests": steps }),
        );
    }
    project
}

#[test]
fn growth_is_shown_as_sorted_bars_and_the_changed_step_is_named() {
    let project = measured_builds();
    let report = project.json("diff old new --max-growth 4");
    let growth = report["growth"].as_array().unwrap().iter();
    let growth = growth.map(|it| json!([it["by"], it["name"], it["change_bytes"]]));
    assert_eq!(
        Value::from_iter(growth),
        json!([
            ["folder", "/<b>|", 36 * MIB],
            ["folder", "/var", 12 * MIB],
            ["folder", "/usr/lib", -8 * MIB],
            ["package", "ftp", -8 * MIB],
            ["component", "agent", 36 * MIB],
            ["image", "r.test/a", 12 * MIB],
        ])
    );
    assert_eq!(column(&report["plans"], "name"), ["/etc/a", "long"]);
    assert_eq!(report["notes"], json!([]));
    let text = project.vhd("diff old new").succeeds().stdout;
    let bars = format!(
        "/<b>|     +36.00 MiB  {}\n  /var      +12.00 MiB  {}\n  /usr/lib  -8.00 MiB   {}\n",
        "█".repeat(24),
        "█".repeat(8),
        "░".repeat(6)
    );
    assert!(text.contains(&bars), "{text}");
    let page = project.vhd("diff old new --format markdown").stdout;
    assert!(
        page.contains(r"| /&lt;b&gt;\| | +36.00 MiB | ███"),
        "{page}"
    );
    project
        .vhd("diff old new --max-growth 3")
        .exits(1, &["disk in use went from 1000.00 MiB to 1.02 GiB"]);
}

#[test]
fn beside_an_earlier_release_only_like_figures_are_compared_and_the_report_says_so() {
    let project = measured_builds();
    with_keys(
        &project,
        "old",
        json!({ "size": null, "step_digests": null }),
    );
    let report = project.json("diff old new");
    let disk = json!({ "name": "disk in use", "unit": "bytes", "from": 1000.0, "to": 2000.0 });
    assert_eq!(report["measures"][0], disk);
    assert_eq!(report["growth"], json!([]));
    assert_eq!(column(&report["plans"], "name"), ["/etc/a"]);
    let gated = project
        .vhd("diff old new --max-growth 100")
        .succeeds()
        .stdout;
    for phrase in ["The old record lacks the size", "only their names"] {
        assert!(gated.contains(phrase), "{gated}");
    }
    with_keys(&project, "old", json!({ "disk_used_bytes": null }));
    project
        .vhd("diff old new --max-growth 5")
        .exits(2, &["nothing to compare"]);
}

#[test]
fn slower_provisioning_and_a_failed_test_fail() {
    let report = |passed: bool, seconds: u32| {
        json!({ "target": "a", "passed": passed, "checks": [], "phases": [{ "name": "nodePrep", "seconds": seconds }] }).to_string()
    };
    let diff = |new: String| {
        let project = small_workspace()
            .file("old.json", report(true, 30))
            .file("new.json", new);
        project.vhd("diff old.json new.json --max-slowdown 20")
    };
    diff(report(true, 35)).succeeds();
    diff(report(true, 40)).exits(1, &["phase nodePrep"]);
    diff(report(false, 1)).exits(1, &["the new test failed"]);
}

#[test]
fn boms_show_sizes_moves_and_replaced_content() {
    let old = bom(&[
        ("r.test/a:v1.0.0", "1", 10),
        ("r.test/b:1.0", "2", 10),
        ("r.test/c:1.0", "3", 10),
    ]);
    let new = bom(&[
        ("r.test/a:v1.0.1", "4", 25),
        ("r.test/v2/b:1.0", "2", 10),
        ("r.test/c:1.0", "5", 10),
    ]);
    let project = small_workspace()
        .file("old.json", old)
        .file("new.json", new);
    let report = project.json("diff old.json new.json");
    assert_eq!(
        lines(&report),
        [
            "v1.0.0 v1.0.1 patch low",
            "r.test/b r.test/v2/b moved medium",
            "1.0 1.0 revision medium"
        ]
    );
    assert_eq!(report["changes"][0]["size_change_bytes"], 15);

    project.write(
        "new.json",
        json!({ "sku": "a", "imageBom": Value::Null }).to_string(),
    );
    assert_eq!(
        column(&project.json("diff old.json new.json")["changes"], "kind"),
        ["removed"; 3]
    );
}

#[test]
fn a_strange_file_beside_a_record_does_not_stand_for_the_build() {
    let project = two_builds([90.0, 1.0], 1100).file("new/edited.qcow2", "QFI");
    project.write("new/build.json.old", project.read("old/build.json"));
    let same = project.json("diff new/build.json.old old");
    assert_eq!(same["changes"], json!([]));
    assert!(!same.to_string().contains("1100"), "{same}");
    let refusal = "`new/edited.qcow2` is no VHD, and no file of its build";
    project.vhd("test new/edited.qcow2").exits(2, &[refusal]);
}
