//! The SBOMs of real builds, as the real scanners read them: on their own, and through `vhd scan`.

use crate::support::images::{Disk, node_image};
use crate::support::scanners::{SCANNERS, pairs};
use crate::support::{Outcome, Project, column, read_json};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::Path;

const DIRECT: [&str; 2] = [
    r#"grype "sbom:$0" --output json | jq '[.matches[] | {id: .vulnerability.id, package: .artifact.name}]'"#,
    r#"trivy sbom --offline-scan --skip-version-check --disable-telemetry --format json "$0" |
        jq '[.Results[].Vulnerabilities[]? | {id: .VulnerabilityID, package: .PkgName}]'"#,
];

fn json_of(project: &Project, script: &str, file: &Path) -> Value {
    let mut bash = project.bash(
        &["-o", "pipefail", "-c", script, file.to_str().unwrap()],
        &[],
    );
    serde_json::from_str(&Outcome::of(&mut bash).succeeds().stdout).unwrap()
}

#[track_caller]
fn assert_all_find(project: &Project, sbom: &Path, expected: &[String]) {
    for (scanner, direct) in SCANNERS.into_iter().zip(DIRECT) {
        assert_eq!(
            pairs(&json_of(project, direct, sbom)),
            expected,
            "{scanner} alone"
        );
        let found = project.scan(&format!("'{}' --scanner {scanner}", sbom.display()), 0);
        assert_eq!(pairs(&found["findings"]), expected, "{scanner}");
        assert!(!column(&found["uncertain"], "kind").contains(&"early-sbom"));
    }
}

/// Each package's name, with its source's name and version.
fn sources(status: &str) -> Vec<[&str; 3]> {
    let packages = status.split_terminator("\n\n").map(|stanza| {
        let field = |name| stanza.lines().find_map(|line| line.strip_prefix(name));
        let (name, version) = (field("Package: ").unwrap(), field("Version: ").unwrap());
        let source = field("Source: ").unwrap_or(name).trim_end_matches(')');
        let (source, version) = source.split_once(" (").unwrap_or((source, version));
        [name, source, version]
    });
    packages.collect()
}

#[test]
#[ignore = "needs root, Packer, grype and trivy"]
fn both_scanners_find_what_is_planted_for_debian_its_kernel_and_kubelet() {
    let status = Disk::open(node_image()).text("/var/lib/dpkg/status");
    let installed = sources(&status);
    let mut advisories = "CVE-2099-1 go k8s.io/kubernetes 1.34.4 high\nCVE-2099-2 go k8s.io/kubernetes 1.34.3 high\n\
        CVE-2099-3 go stdlib 1.99.0 high\nCVE-2099-4 go stdlib 1.18.0 high\n\
        CVE-2099-5 go google.golang.org/grpc 1.999.0 high\nCVE-2099-6 debian-11 glibc - high\n\
        CVE-2099-7 debian-12 linux 6.1.999-1 high\nCVE-2099-8 debian-12 linux 6.1.1-1 high\n"
        .to_owned();
    let mut expected =
        Vec::from(["1 k8s.io/kubernetes", "5 google.golang.org/grpc"].map(str::to_owned));
    let of_source = |source: &'static str| installed.iter().filter(move |it| it[1] == source);
    let kernel = of_source("linux-signed-amd64").chain(of_source("linux"));
    expected.extend(kernel.map(|it| format!("7 {}", it[0])));
    // Some of their packages are numbered apart from the source, or have an epoch that it lacks.
    for source in ["util-linux", "lvm2", "glibc", "zlib", "openssl", "bash"] {
        let version = of_source(source).next().unwrap()[2];
        advisories += &format!("CVE-2099-open-{source} debian-12 {source} {version}+a1 high\n");
        advisories += &format!("CVE-2099-shut-{source} debian-12 {source} {version} high\n");
        expected.extend(of_source(source).map(|it| format!("open-{source} {}", it[0])));
    }
    let sbom = node_image().with_file_name("sbom.cdx.json");
    let project = Project::empty().with_advisories(&advisories);
    // One finding for each release of Go.
    let script = r#"jq '[.components[] | select(.name == "stdlib")]' "$0""#;
    let releases = json_of(&project, script, &sbom);
    for program in ["/opt/bin/kubelet-1.34.3", "/usr/bin/containerd"] {
        assert!(releases.to_string().contains(program), "{releases}");
    }
    expected.extend(column(&releases, "name").iter().map(|it| format!("3 {it}")));
    expected.sort();
    assert_all_find(&project, &sbom, &expected);
}

const AS_AZURE_LINUX: &str = r#"#!/bin/bash
set -eu
printf 'ID=azurelinux\nVERSION_ID=3.0\n' >/usr/lib/os-release
rm /usr/bin/dpkg-query
cat >/usr/bin/rpm <<'END'
#!/bin/sh
printf 'rpm\t%s\t%s\tx86_64\t%s.src.rpm\n' \
    openssl-libs 3.3.2-1.azl3 openssl-3.3.2-1.azl3 zlib 1.3.1-1.azl3 zlib-1.3.1-1.azl3 \
    perl 4:5.38.2-507.azl3 perl-5.38.2-507.azl3 perl-Errno 1.37-507.azl3 perl-5.38.2-507.azl3
END
chmod +x /usr/bin/rpm
mkdir -p /opt/azure/containers
printf '\xff Go buildinf: and no more' >'/opt/a tool/decoy'
chmod +x '/opt/a tool/decoy'
printf 'folder\ttool\t9.8.7-1.azl3\t/opt/a tool\t%064d\n' 0 >/opt/azure/containers/components.tsv
"#;

#[test]
#[ignore = "needs root, Packer, syft, actionlint, grype and trivy"]
fn slow_they_find_it_for_rpm_and_an_unpacked_program_has_the_modules_that_syft_sees() {
    let manifest = "[[set]]\nlocal.inspect = false\n\
        [[file]]\nfrom = 'tool'\nto = '/opt/a tool/tool'\nmode = '0755'\n\
        [[step]]\nname = 'disguise'\nscript = 'disguise.sh'\n";
    let project = Project::bare(manifest).file("disguise.sh", AS_AZURE_LINUX);
    Outcome::of(&mut project.bash(&["-c", r#"cp "$(command -v actionlint)" tool"#], &[]))
        .succeeds();
    project.build("--builder nspawn").succeeds();
    let sbom = project.output("sbom.cdx.json");

    let modules = |sbom: Value| {
        let all = sbom["components"].as_array().unwrap().iter();
        let all = all.filter(|it| {
            it["purl"]
                .as_str()
                .is_some_and(|it| it.starts_with("pkg:golang"))
        });
        let own = |it: &&Value| it["name"] == "github.com/rhysd/actionlint";
        assert_eq!(all.clone().filter(own).count(), 1);
        let named = all
            .filter(|it| !own(it))
            .map(|it| json!([it["name"], it["version"]]));
        BTreeSet::from_iter(named.map(|it| it.to_string().replace("\"go1", "\"v1")))
    };
    let syft = r#"syft "file:$0" --quiet --select-catalogers go --output cyclonedx-json"#;
    let seen = modules(json_of(&project, syft, &project.path("tool")));
    assert!(seen.len() > 5);
    assert_eq!(modules(read_json(&sbom)), seen);
    let project = project.with_early_build("empty", "azurelinux 3.0", "");
    let project = project.with_advisories(
        "CVE-2099-1 azurelinux-3.0 openssl 0:3.3.2-2.azl3 high\nCVE-2099-2 azurelinux-3.0 openssl 0:3.3.2-1.azl3 high\n\
         CVE-2099-3 azurelinux-3.0 perl 4:5.38.2-508.azl3 high\nCVE-2099-4 azurelinux-3.0 perl 4:5.38.2-507.azl3 high\n\
         CVE-2099-5 azurelinux-3.0 zlib - high\nCVE-2099-6 azurelinux-2.0 zlib - high\n",
    );
    let expected = ["1 openssl-libs", "3 perl", "3 perl-Errno", "5 zlib"];
    assert_all_find(&project, &sbom, &expected.map(str::to_owned));

    let changes = project.json(&format!("diff empty/sbom.cdx.json '{}'", sbom.display()));
    assert_eq!(column(&changes["changes"], "component"), ["tool"]);
    assert_eq!(changes["os_packages"].as_array().unwrap().len(), 4);
}
