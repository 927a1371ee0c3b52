//! What `vhd scan` makes of findings: gates, exceptions, comparisons, SARIF, release notes and pipelines.

use crate::support::scanners::pairs;
use crate::support::{Outcome, Project, column, read_json};
use serde_json::json;

const ADVISORIES: &str = "
    CVE-2099-0001 debian-12 openssl 3.0.2-1 high
    CVE-2099-0002 debian-12 bash - critical
    CVE-2099-0003 debian-12 linux 6.1.9-1 medium
    CVE-2099-0004 debian-12 curl 8.0-1 high
    CVE-2099-0005 debian-12 bash - unknown
    GHSA-aaaa-bbbb-cccc go k8s.io/kubernetes 1.34.9 low CVE-2099-0006
";
const OLD: &str = "
    deb curl 7.0-1
    deb bash 5.2-1
    deb linux-image-6.1.0-1-amd64 6.1.1-1 linux-signed-amd64
    application kubelet 1.34.2 /opt/bin/kubelet
";
const NEW: &str = "
    deb curl 8.0-1
    deb bash 5.2-1
    deb libssl3 3.0.1-1 openssl
    deb linux-image-6.1.0-2-amd64 6.1.2-1 linux-signed-amd64
    application kubelet 1.34.3 /opt/bin/kubelet
";

fn project(manifest: &str) -> Project {
    Project::extending(manifest)
        .with_early_build("old", "debian 12", OLD)
        .with_early_build("out/new", "debian 12", NEW)
        .with_advisories(ADVISORIES)
}

fn exception(keys: &str, days_left: i64) -> String {
    let day = chrono::Utc::now().date_naive() + chrono::TimeDelta::days(days_left);
    format!("[[scan.exception]]\n{keys}\nreason = 'Not reachable'\nexpires = {day}\n")
}

#[test]
#[ignore = "needs grype"]
fn the_gate_counts_severity_fixes_and_what_is_new() {
    let project = project("scan.fail_on = 'high'");
    let scan = |flags| project.vhd(&format!("scan out/new --scanner grype {flags}"));
    let table = scan("").exits(1, &["2 findings are high or above"]).stdout;
    assert!(table.contains("critical  CVE-2099-0002  bash"), "{table}");
    assert!(table.contains("fails on them: CVE-2099-0005"), "{table}");
    scan("--only-fixed").exits(1, &["1 finding is high or above"]);
    scan("--fail-on CRITICAL --only-fixed").succeeds();

    let found = project.scan(
        "out/new --scanner grype --since old --only-new --fail-on critical",
        0,
    );
    assert_eq!(pairs(&found["since"]["new"]), ["0001 libssl3"]);
    assert_eq!(pairs(&found["since"]["fixed"]), ["0004 curl"]);
    assert!(column(&found["uncertain"], "kind").contains(&"comparison"));
}

#[test]
#[ignore = "needs trivy"]
fn an_exception_holds_until_its_day_and_one_that_is_idle_is_named() {
    let manifest = [
        exception("id = 'cve-2099-0001'\npackage = 'openssl'", 1),
        exception("id = 'CVE-2099-0002'", -1),
        exception("id = 'CVE-2099-0003'\npackage = 'bash'", 1),
        exception("id = 'CVE-2099-0003'\nwhen.os = 'ubuntu'", 1),
        exception("id = 'GHSA-*'\npath = '/opt/bin/*'", 1),
    ];
    let project = project(&manifest.concat());
    let flags = "out/new --scanner trivy --since old --only-new --fail-on high";
    let said = [
        "`CVE-2099-0002` expired on",
        "`CVE-2099-0003` matches nothing",
        "vhd.toml:9",
        "1 finding is",
    ];
    let table = project
        .vhd(&format!("scan {flags} --save"))
        .exits(1, &said)
        .stdout;
    assert!(table.contains("fails; its exception expired on") && table.contains(": Not reachable"));
    let found = read_json(project.path("out/new/scan.json"));
    assert_eq!(
        pairs(&found["excepted"]),
        ["0001 libssl3", "0006 k8s.io/kubernetes"]
    );
    assert_eq!(found["warnings"].as_array().unwrap().len(), 2);

    let run = &read_json(project.path("out/new/scan.sarif"))["runs"][0];
    assert_eq!(
        column(&run["results"], "level"),
        ["error", "warning", "warning", "error", "note"]
    );
    assert_eq!(
        run["tool"]["driver"]["rules"][1]["properties"]["security-severity"],
        "9.5"
    );
    assert_eq!(run["results"][0]["suppressions"], json!(null));
    assert_eq!(run["results"][3]["suppressions"][0]["kind"], "external");
    assert_eq!(run["results"][3]["baselineState"], "new");
}

#[test]
fn a_bad_exception_flag_or_sbom_is_refused() {
    let refused = |manifest: &str, flags: &str, phrase: &str| {
        let project = Project::extending(manifest).with_early_build("new", "debian 12", NEW);
        let project = project
            .with_early_build("cut", "debian 12", "")
            .file("cut/sbom.cdx.json", "{");
        project
            .env("PATH", "")
            .vhd(&format!("scan {flags}"))
            .exits(2, &[phrase]);
    };
    let good = exception("id = 'CVE-1'", 1);
    refused(&good.replace("Not reachable", " "), "new", "needs a reason");
    refused(&good.replace("expires", "# expires"), "new", "`expires`");
    refused(&good.replace("CVE-1", "CVE-["), "new", "vhd.toml:4");
    refused(
        &exception("id = 'CVE-1'\nwhen.os = 'debain'", 1),
        "new",
        "did you mean `debian`",
    );
    refused("", "new --only-fixed", "add `--fail-on");
    refused("", "new --since cut", "is not an SBOM");
}

#[test]
#[ignore = "needs trivy"]
fn windows_is_said_to_be_unscanned_and_passes_no_gate_without_an_exception() {
    let contents = "library KB5000001\napplication kubernetes-binaries 1.34.3 c:\\k";
    let project =
        project(&exception("id = '*'", 1)).with_early_build("win", "windows 20348.1", contents);
    let found = project.scan("win --scanner trivy", 0);
    assert_eq!(found["not_scanned"][0]["kind"], "os");
    assert_eq!(pairs(&found["excepted"]), ["0006 k8s.io/kubernetes"]);
    let gate = "scan win --scanner trivy --fail-on high";
    project
        .vhd(gate)
        .exits(1, &["windows 20348.1 was not scanned"]);
    let manifest = project
        .read("vhdbuilder/vhd.toml")
        .replace('*', "unscanned-os");
    project.write("vhdbuilder/vhd.toml", manifest);
    project.vhd(gate).succeeds();
}

#[test]
#[ignore = "needs trivy"]
fn a_pipeline_scans_only_with_a_scanner_and_keeps_the_result_in_its_release_notes() {
    let project = project("scan.fail_on = 'critical'").with_pipelines("--github-actions");
    let step = || {
        let mut bash = project.bash(&["pipelines/scripts/scan.sh", "out/new"], &[]);
        Outcome::of(
            bash.env("GITHUB_ACTIONS", "true")
                .env("GITHUB_STEP_SUMMARY", "summary"),
        )
    };
    step().exits(0, &["not scanned"]);
    assert!(
        project
            .read("out/release-notes.txt")
            .contains("has not been scanned")
    );

    project.write("pipelines/versions.sh", "SCANNER=trivy\n");
    step().exits(1, &["::error::1 finding is critical"]);
    let notes = project.read("out/release-notes.txt");
    assert!(
        notes.starts_with("Kernels: 6.1\n=== Vulnerabilities Begin\n"),
        "{notes}"
    );
    assert!(notes.contains("CVE-2099-0002") && notes.contains("Not scanned:"));
    assert!(
        project
            .read("summary")
            .contains("| critical | CVE-2099-0002 | bash |")
    );

    std::fs::copy(
        project.path("out/new/scan.json"),
        project.path("old/scan.json"),
    )
    .unwrap();
    project
        .vhd("release notes old")
        .exits(2, &["the scan of another SBOM"]);
}
