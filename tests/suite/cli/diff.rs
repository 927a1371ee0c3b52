//! `vhd diff` of component lists and of revisions.

use crate::support::review::{copy_of_builtin, small_workspace};
use crate::support::{Project, column};
use serde_json::{Value, json};

/// Entries are `LATEST` or `LATEST,PREVIOUS`, with spaces between them.
fn release(entries: &str) -> Value {
    let versions = entries.split_whitespace().map(|entry| {
        let mut both = entry.split(',');
        json!({ "latestVersion": both.next(), "previousLatestVersion": both.next() })
    });
    json!({ "versionsV2": versions.collect::<Vec<_>>() })
}

fn catalog(name: &str, ubuntu: &str, azure_linux: &str) -> String {
    let releases = json!({ "ubuntu": { "r2404": release(ubuntu) }, "azurelinux": { "v3.0": release(azure_linux) } });
    json!({ "Packages": [{ "name": name, "downloadLocation": "/opt/a", "downloadURIs": releases }] }).to_string()
}

fn lists(old: String, new: String) -> Project {
    small_workspace()
        .file("old.json", old)
        .file("new.json", new)
}

/// Each change as `FROM TO KIND RISK`.
pub fn lines(report: &Value) -> Vec<String> {
    let line = |change: &Value| {
        ["from", "to", "kind", "risk"]
            .map(|key| change[key].as_str().unwrap_or("-"))
            .join(" ")
    };
    report["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

#[test]
fn versions_are_paired_as_a_reviewer_would() {
    for (old, new, wanted) in [
        ("1.2.3-1", "1.2.3-1", ""),
        ("1.2.3-9", "1.2.3-10", "1.2.3-9 1.2.3-10 revision low"),
        ("1.2.3,1.2.2", "1.2.4,1.2.3", "1.2.3 1.2.4 patch low"),
        ("1.2.3,1.1.9", "1.3.0,1.2.3", "1.2.3 1.3.0 minor medium"),
        ("1.2.3", "2.0.0,1.2.3", "1.2.3 2.0.0 major high"),
        (
            "1.2.3,1.2.2",
            "1.2.5,1.2.4",
            "1.2.2 1.2.4 patch low; 1.2.3 1.2.5 patch low",
        ),
        ("1.2.3,1.2.1", "1.2.3,1.2.2", "1.2.1 1.2.2 patch low"),
        ("1.3.0,1.2.3", "1.2.3", "1.3.0 1.2.3 downgrade medium"),
        ("1.2.3,1.2.2", "1.2.3", "1.2.2 - removed medium"),
        (
            "1.1.0 1.2.0",
            "1.1.1 1.2.1",
            "1.1.0 1.1.1 patch low; 1.2.0 1.2.1 patch low",
        ),
        (
            "1.1.0 1.2.0 1.3.0",
            "1.2.0 1.3.0 1.4.0",
            "- 1.4.0 added medium; 1.1.0 - removed medium",
        ),
    ] {
        let project = lists(catalog("tool", old, old), catalog("tool", new, new));
        assert_eq!(
            lines(&project.json("diff old.json new.json")).join("; "),
            wanted,
            "{old} to {new}"
        );
    }
}

#[test]
fn risk_follows_coverage_and_the_list() {
    let diff = |name: &str, azure_linux: &str, more: &str| {
        let project = lists(
            catalog(name, "1.2.3-1", azure_linux),
            catalog(name, "1.2.4-1", azure_linux),
        );
        let change = project.with_toml(more).json("diff old.json new.json")["changes"][0].clone();
        assert_eq!(column(&json!([change]), "component"), [name]);
        assert_eq!(
            change["targets"],
            json!(["ubuntu-24.04-gen2", "ubuntu-24.04-gen2-arm64"])
        );
        (change["risk"].clone(), change["left_behind"].clone())
    };
    assert_eq!(
        diff("tool", "1.2.3-1.azl3", ""),
        (json!("medium"), json!(["azurelinux-3-gen2"]))
    );
    assert_eq!(diff("tool", "1.2.4-1.azl3", ""), (json!("low"), json!([])));
    assert_eq!(diff("tool", "", ""), (json!("low"), json!([])));
    assert_eq!(diff("runc", "", "").0, "high");
    assert_eq!(
        diff("tool", "", "[review]\nhigh_risk = [\"to*\"]").0,
        "high"
    );
}

#[test]
fn a_version_that_clusters_ask_for_may_not_leave() {
    let project = |wanted: &str| {
        lists(
            catalog("kubelet", "1.33.3-1,1.33.2-1", ""),
            catalog("kubelet", "1.33.4-1,1.33.3-1", ""),
        )
        .with_toml(&format!(
            "[review.still_requested]\nkubelet = [\"{wanted}\"]"
        ))
    };
    for kept in ["1.33", "1.33.3", "1.33.20", "1.30.1"] {
        let report = project(kept).json("diff old.json new.json");
        assert_eq!(report["changes"][0]["leaves_cache"], json!(["1.33.2-1"]));
    }
    for lost in ["1.33.2", "v1.33.2", "1.33.2-1"] {
        project(lost)
            .vhd("diff old.json new.json")
            .exits(1, &["clusters still ask for kubelet", "ubuntu-*"]);
    }
}

#[test]
fn markdown_has_an_analysis_in_which_names_stay_text() {
    let project = lists(
        catalog("a|<b>", "1.2.3", "1.2.3"),
        catalog("a|<b>", "1.2.4", "1.2.3"),
    );
    assert_eq!(
        project
            .vhd("diff old.json new.json --format markdown")
            .succeeds()
            .stdout,
        r"## Package Update Analysis: a\|&lt;b&gt;

| Version change | Kind | Targets |
| --- | --- | --- |
| 1.2.3 → 1.2.4 | patch | ubuntu-\* |

- **OS variants affected**: ubuntu-\*
- **OS variants not updated**: azurelinux-3-gen2
- **Leaves the cache**: 1.2.3
- **Overall risk**: medium
- **Reason**: a patch release; some targets that use it are not updated
- **Recommendation**: Update the other targets too, or say why they stay behind.
- The upstream changelog was not read.
"
    );
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let text = catalog("tool", "1.0", "1.0");
    let project = lists(
        text.clone(),
        format!("\u{feff}{}", text.replace(",\"", ",\r\n\"")),
    );
    assert_eq!(
        project.vhd("diff old.json new.json").succeeds().stdout,
        "No differences\n"
    );
}

#[test]
fn what_cannot_be_compared_is_refused() {
    let project = lists(catalog("tool", "1.0", ""), "{\n\"Packages\": [,".into())
        .file("other.json", "{}")
        .committed();
    project
        .vhd("diff old.json new.json")
        .exits(2, &["new.json:2"]);
    project
        .vhd("diff old.json gone.json")
        .exits(2, &["gone.json"]);
    project
        .vhd("diff old.json other.json")
        .exits(2, &["nothing that `vhd diff` compares"]);
    project
        .vhd("diff HEAD old.json")
        .exits(2, &["cannot compare a workspace with"]);
    project
        .vhd("diff nowhere")
        .exits(2, &["no revision `nowhere`"]);
    project
        .vhd("diff HEAD --max-slowdown 5")
        .exits(2, &["nothing to compare"]);
}

fn breaks(report: &Value) -> Vec<String> {
    let line = |found: &Value| {
        ["what", "name", "change", "to"]
            .map(|key| found[key].as_str().unwrap_or(""))
            .join(" ")
    };
    report["compatibility"]
        .as_array()
        .unwrap()
        .iter()
        .map(|found| line(found).trim().to_owned())
        .collect()
}

#[test]
fn revisions_show_what_could_break_older_images() {
    let (linux, windows) = (r#"family = "linux""#, r#"os = "windows""#);
    let project = small_workspace()
        .with_part("lib.sh", linux, "ERR_A=3\nERR_B=4\nold_name() { echo 1; }\ngone() { echo \"$ZONE\"; jq .node.taints a; }\nmoves() { :; }\n")
        .with_part("other.sh", linux, "true\n")
        .with_part("tool.sh", r#"os = "acl""#, "echo tool\n")
        .with_part("lib.ps1", windows, "$ExitCodes = @{\n  LATE = 9\n}\nfunction Get-Old { 1 }\n")
        .file("parts/node-hotfix.json", "{\"version\": \"1\"}")
        .file("parts/data.yml", "# hotfix-scripts: begin\n- path: /a\n# end hotfix-scripts\n")
        .committed();
    project.write(
        "parts/lib.sh",
        "ERR_A=5\nERR_C=4\nnew_name() {\n  echo 1;\n}\n",
    );
    project.write("parts/other.sh", "moves() { :; }\nadded() { echo 2; }\n");
    project.write("parts/lib.ps1", "$ExitCodes = @{}\n");
    project.write("parts/node-hotfix.json", "{}\n");
    project.write("parts/data.yml", "");
    project.replace(
        "vhdbuilder/vhd.toml",
        "/opt/ours/tool.sh",
        "/opt/ours/tool2.sh",
    );
    let uncommitted = project.json("diff HEAD");
    let report = project.committed().json("diff HEAD^ HEAD");
    assert_eq!(report, uncommitted);
    assert_eq!(
        breaks(&report),
        [
            "exit code ERR_A renumbered 5",
            "exit code ERR_B renamed ERR_C",
            "exit code LATE removed",
            "function Get-Old removed",
            "function gone removed",
            "function old_name renamed new_name",
            "node setting ZONE removed",
            "node setting node removed",
            "node setting taints removed",
            "script /opt/ours/tool.sh renamed /opt/ours/tool2.sh",
            "hotfix parts/data.yml removed",
            "hotfix parts/node-hotfix.json removed",
        ]
    );
    let removed = json!({ "what": "file", "name": "/opt/ours/tool.sh", "change": "removed", "targets": ["acl-gen2"] });
    assert!(
        report["plans"].as_array().unwrap().contains(&removed),
        "{report:#}"
    );
}

#[test]
fn a_part_that_a_step_copies_into_place_counts_too() {
    let project = small_workspace().with_part("a.sh", r#"os = "acl""#, "gone() { :; }");
    let project = project.with_toml("transient = true").committed();
    project.write("parts/a.sh", "true");
    assert_eq!(
        breaks(&project.json("diff HEAD")),
        ["function gone removed"]
    );
}

#[test]
fn a_script_that_only_builds_breaks_nothing() {
    let project = copy_of_builtin().committed();
    project.write("vhdbuilder/linux/lib/patiently.sh", "true\n");
    project.replace(
        "parts/linux/node/lib/exit_codes.sh",
        "ERR_CNI_MISSING=41\n",
        "",
    );
    let report = project.json("diff HEAD .");
    assert_eq!(breaks(&report), ["exit code ERR_CNI_MISSING removed"]);
    assert_eq!(column(&report["plans"], "change"), ["changed"; 2]);
}
