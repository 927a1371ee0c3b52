//! What the real grype and trivy find through `vhd scan`, and that silence is never taken for a clean image.

use crate::support::scanners::{SCANNERS, pairs};
use crate::support::server::Server;
use crate::support::{Project, column};
use serde_json::json;

const ADVISORIES: &str = "
    CVE-2099-0001 debian-12 util-linux 2.38.1-6 high
    CVE-2099-0002 debian-12 zlib 1:1.2.13-2 medium
    CVE-2099-0003 debian-12 zlib 1.9 critical
    CVE-2099-0004 debian-12 linux 6.1.200-1 critical
    CVE-2099-0005 debian-12 linux 6.1.195-1 critical
    CVE-2099-0006 debian-11 bash - critical
    CVE-2099-0007 debian-12 bash - low
    CVE-2099-0011 ubuntu-24.04 linux-azure 6.8.0-1018.21 high
    CVE-2099-0012 ubuntu-24.04 openssl 3.0.13-0ubuntu3.5 high
    CVE-2099-0013 ubuntu-22.04 openssl - high
    CVE-2099-0021 azurelinux-3.0 openssl 0:3.3.2-2.azl3 high
    CVE-2099-0022 azurelinux-3.0 openssl 0:3.3.2-1.azl3 high
    CVE-2099-0023 azurelinux-3.0 perl 0:5.38.2-509.azl3 high
    CVE-2099-0024 azurelinux-3.0 perl 0:5.38.2-507.azl3 high
    CVE-2099-0025 azurelinux-3.0 perl 4:5.38.2-508.azl3 high
    CVE-2099-0026 azurelinux-3.0 perl 4:5.38.2-507.azl3 high
    GHSA-aaaa-bbbb-cccc go k8s.io/kubernetes 1.34.4 high CVE-2099-0031
    CVE-2099-0032 go k8s.io/kubernetes 1.34.3 high
    CVE-2099-0033 go stdlib 1.25.6 high
    CVE-2099-0034 go github.com/Masterminds/vcs 1.13.2 high
";
const DEBIAN: &str = "
    deb util-linux 2.38.1-5
    deb bsdutils 1:2.38.1-5 util-linux
    deb zlib1g 1:1.2.13-1 zlib
    deb bash 5.2.15-2+b13
    deb linux-image-6.1.0-59-cloud-amd64 6.1.195-1 linux-signed-amd64
    application kubelet 1.34.3 /opt/bin/kubelet-1.34.3
    application agent 2.0 /opt/agent
    container registry.test/pause 3.10
";
const UBUNTU: &str = "
    deb libssl3t64 3.0.13-0ubuntu3.4 openssl
    deb linux-image-6.8.0-1017-azure 6.8.0-1017.20 linux-signed-azure
    deb linux-image-6.8.0-1017-azure-fips 6.8.0-1017.20+fips1 linux-signed-azure-fips
    application kubelet 1.34.3-ubuntu24.04u1 /opt/bin/kubelet-1.34.3
    framework stdlib v1.25.5 /opt/bin/kubelet-1.34.3
    framework github.com/Masterminds/vcs v1.13.1 /opt/bin/kubelet-1.34.3
";
const AZURE_LINUX: &str = "
    rpm openssl-libs 3.3.2-1.azl3 openssl-3.3.2-1.azl3.src.rpm
    rpm perl 4:5.38.2-507.azl3 perl-5.38.2-507.azl3.src.rpm
    rpm perl-Errno 1.37-507.azl3 perl-5.38.2-507.azl3.src.rpm
    rpm zlib 1.3.1-1.azl3
";

fn project() -> Project {
    Project::empty().with_early_build("debian", "debian 12", DEBIAN)
}

#[test]
#[ignore = "needs grype and trivy"]
fn each_scanner_finds_every_planted_match_and_no_other() {
    let project = project()
        .with_early_build("ubuntu", "ubuntu 24.04", UBUNTU)
        .with_early_build("azure", "azurelinux 3.0.20260105", AZURE_LINUX)
        .with_advisories(ADVISORIES);
    for scanner in SCANNERS {
        let scan = |build| project.scan(&format!("{build} --scanner {scanner}"), 0);
        let debian = scan("debian");
        let expected = [
            "0001 bsdutils",
            "0001 util-linux",
            "0002 zlib1g",
            "0004 linux-image-6.1.0-59-cloud-amd64",
            "0007 bash",
            "0031 k8s.io/kubernetes",
        ];
        assert_eq!(pairs(&debian["findings"]), expected, "{scanner}");
        let facts = |at: usize| {
            json!(["version", "severity", "fixed", "aliases"].map(|it| &debian["findings"][at][it]))
        };
        assert_eq!(
            facts(3),
            json!(["v1.34.3", "high", "1.34.4", ["GHSA-aaaa-bbbb-cccc"]])
        );
        assert_eq!(facts(5), json!(["5.2.15-2+b13", "low", null, []]));
        assert_eq!(
            column(&debian["uncertain"], "kind"),
            ["early-sbom", "early-epochs"]
        );
        assert_eq!(debian["uncertain"][1]["items"], json!(["zlib1g"]));
        let left_out = [
            "components",
            "go-dependencies",
            "container-images",
            "unlisted",
            "third-party",
        ];
        assert_eq!(column(&debian["not_scanned"], "kind"), left_out);
        assert_eq!(debian["not_scanned"][0]["items"], json!(["agent 2.0"]));

        let ubuntu = scan("ubuntu");
        let expected = [
            "0011 linux-image-6.8.0-1017-azure",
            "0012 libssl3t64",
            "0031 k8s.io/kubernetes",
            "0033 stdlib",
            "0034 github.com/Masterminds/vcs",
        ];
        assert_eq!(pairs(&ubuntu["findings"]), expected, "{scanner}");
        assert_eq!(
            ubuntu["not_scanned"][2]["items"],
            json!(["linux-azure-fips"])
        );

        let azure = scan("azure");
        let expected = [
            "0021 openssl-libs",
            "0023 perl",
            "0023 perl-Errno",
            "0025 perl",
            "0025 perl-Errno",
        ];
        assert_eq!(pairs(&azure["findings"]), expected, "{scanner}");
        assert_eq!(azure["uncertain"][1]["items"], json!(["zlib"]));
    }
}

#[test]
#[ignore = "needs grype and trivy"]
fn a_missing_empty_stale_or_damaged_database_is_never_clean() {
    let project = project().with_advisories("CVE-2099-0001 debian-12 zlib 1:1.0 high");
    project.database("empty", 0, "");
    project.database("stale", 6, ADVISORIES);
    project.write("missing/README", "");
    project.write(
        "damaged/db/metadata.json",
        project.read("db/db/metadata.json"),
    );
    project.write("damaged/db/trivy.db", "half a download");
    project.write("damaged/6/vulnerability.db", "half a download");
    for scanner in SCANNERS {
        let scan = |flags| project.vhd(&format!("scan debian --scanner {scanner} {flags}"));
        let clean = scan("--fail-on unknown").succeeds().stdout;
        assert!(
            clean.contains("202601.05.0: 0 (") && clean.contains("5 OS packages"),
            "{clean}"
        );
        assert!(clean.contains("no advisory for any of the image's Go modules"));
        scan("--database empty").exits(1, &["debian 12 was not scanned"]);
        scan("--database missing").exits(2, &["has no database"]);
        scan("--database nowhere").exits(2, &["there is no database"]);
        assert_eq!(scan("--database damaged").exits(2, &[]).stdout, "");
        scan("--database stale").exits(2, &["is stale"]);
        scan("--database stale --max-database-age 7 --fail-on critical")
            .exits(1, &["1 finding is"]);
    }
}

#[test]
#[ignore = "needs grype and trivy"]
fn the_scanner_that_has_a_database_is_taken_and_an_os_that_it_does_not_know_fails() {
    let project = Project::empty()
        .with_early_build("next", "debian 99", DEBIAN)
        .with_early_build("other", "homemade 1", DEBIAN)
        .with_advisories(ADVISORIES);
    for flags in [
        "next --scanner grype",
        "other --scanner grype",
        "other --scanner trivy",
    ] {
        let found = project.scan(flags, 1);
        assert_eq!(pairs(&found["findings"]), ["0031 k8s.io/kubernetes"]);
        assert_eq!(found["not_scanned"][0]["kind"], "os");
    }
    std::fs::remove_dir_all(project.path("db/6")).unwrap();
    assert_eq!(project.scan("next", 1)["scanner"], "trivy");
    let project = project.env("PATH", "");
    project
        .vhd("scan next")
        .exits(2, &["neither `grype` nor `trivy`"]);
}

#[test]
#[ignore = "needs grype and trivy"]
fn a_scanners_own_settings_hide_nothing_and_only_an_update_uses_the_network() {
    let server = Server::with_files(Vec::new());
    let ignore = "ignore:\n  - vulnerability: CVE-2099-0001\n";
    let mut project = project()
        .with_advisories(ADVISORIES)
        .file(".grype.yaml", ignore)
        .file("home/.grype.yaml", ignore)
        .file("trivy.yaml", "severity: [LOW]\n")
        .file(".trivyignore", "CVE-2099-0001\n");
    let (home, url) = (project.path("home").display().to_string(), server.url(""));
    for (name, value) in [
        ("HOME", &*home),
        ("GRYPE_ONLY_FIXED", "true"),
        ("TRIVY_IGNORE_UNFIXED", "true"),
        ("GRYPE_DB_AUTO_UPDATE", "true"),
        ("TRIVY_SKIP_DB_UPDATE", "false"),
        ("GRYPE_DB_UPDATE_URL", &url),
        ("TRIVY_DB_REPOSITORY", &format!("{}/db:2", server.address)),
        ("HTTP_PROXY", &url),
        ("HTTPS_PROXY", &url),
    ] {
        project = project.env(name, value);
    }
    for (scanner, variable) in SCANNERS
        .into_iter()
        .zip(["GRYPE_ONLY_FIXED", "TRIVY_IGNORE_UNFIXED"])
    {
        let found = project.scan(&format!("debian --scanner {scanner} --offline"), 0);
        assert_eq!(pairs(&found["findings"]).len(), 6, "{scanner}");
        assert_eq!(
            found["warnings"],
            json!([format!("`{variable}` is ignored")])
        );
    }
    assert_eq!(server.requests(), [""; 0]);
    project
        .vhd("scan debian --scanner grype")
        .exits(0, &["cannot update its database"]);
    let asked = server.requests();
    assert!(asked[0].contains("/latest.json"), "{asked:?}");
}
