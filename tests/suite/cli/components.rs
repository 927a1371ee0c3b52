//! What `components.json` and the manifests give a target.

use crate::support::registry::Image;
use crate::support::{Project, column};
use serde_json::{Value, json};

const CATALOG: &str = "parts/common/components.json";

fn release(version: &str) -> Value {
    json!({ "versionsV2": [{ "latestVersion": version }] })
}

fn with_package(releases: Value) -> Project {
    let package = json!({ "name": "tool", "downloadLocation": "/opt/tool", "windowsDownloadLocation": "c:\\tool", "downloadURIs": releases });
    Project::extending("").file(CATALOG, format!("{:#}", json!({ "Packages": [package] })))
}

fn versions(listed: &Value, name: &str) -> Vec<String> {
    let named = listed
        .as_array()
        .unwrap()
        .iter()
        .filter(|c| c["name"] == name);
    named
        .map(|c| c["version"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn every_builtin_target_has_a_kubelet_and_a_pinned_pause() {
    let project = Project::empty();
    for target in column(&project.json("matrix"), "name") {
        let components = &project.json(&format!("plan {target}"))["components"];
        let names = column(components, "name");
        assert!(
            names.contains(&"kubelet") || names.contains(&"kubernetes-binaries"),
            "{target}"
        );
        let pause = names.iter().position(|name| *name == "pause").unwrap();
        assert_eq!(components[pause]["pinned"], true, "{target}");
    }
}

#[test]
fn the_first_release_that_exists_wins_whole() {
    let project = with_package(json!({
        "default": { "current": { "versions": ["1"] } },
        "ubuntu": { "current": release("2"), "r2404": release("3"), "r2204": { "versionsV2": [] } },
        "azurelinux": { "v3.0": release("4"), "DEFAULT/v3.0": release("5") },
        "flatcar": { "current": release("<SKIP>") },
        "windows": { "default": release("6"), "ws2025": release("7") },
    }));
    for (target, expected) in [
        ("debian-12-gen2", "1"),
        ("ubuntu-20.04-gen2-cvm", "2"),
        ("ubuntu-24.04-gen2", "3"),
        ("ubuntu-22.04-gen2", ""),
        ("azurelinux-3-gen2", "5"),
        ("acl-gen2-tl", ""),
        ("windows-2022-gen2", "6"),
        ("windows-2025-gen2", "7"),
    ] {
        let found = project.json(&format!("components {target}"));
        assert_eq!(
            versions(&found["packages"], "tool").concat(),
            expected,
            "{target}"
        );
    }
}

#[test]
fn systems_and_releases_are_found_in_any_letter_case() {
    let project = with_package(
        json!({ "Ubuntu": { "R2404": release("1") }, "Windows": { "WS2025": release("1") } }),
    );
    for target in ["ubuntu-24.04-gen2", "windows-2025-gen2"] {
        let found = project.json(&format!("components {target}"));
        assert_eq!(versions(&found["packages"], "tool"), ["1"], "{target}");
    }
}

#[test]
fn placeholders_are_filled_in_and_never_evaluated() {
    let with_url = |path: &str| {
        let mut release = release("1.2-3");
        release["downloadURL"] = json!(format!("https://files.test/{path}"));
        with_package(json!({ "default": { "current": release } }))
    };
    let project =
        with_url("${version}/${CPU_ARCH}/${SYSTEMD_ARCH}/$(uname -m)/$($version.Split('-')[0])");
    for (target, expected) in [
        ("ubuntu-24.04-gen2", "1.2-3/amd64/x86-64/x86_64/1.2"),
        ("ubuntu-24.04-gen2-arm64", "1.2-3/arm64/arm64/aarch64/1.2"),
    ] {
        let found = project.json(&format!("components {target}"));
        assert_eq!(
            found["packages"][0]["url"],
            format!("https://files.test/{expected}")
        );
    }
    for unknown in ["${OS_ARCH}", "$(hostname)", "$release"] {
        let named = format!("unknown placeholder `{unknown}`");
        with_url(&format!("{unknown}/a.tgz"))
            .vhd("components ubuntu-24.04-gen2")
            .exits(2, &[&named, "`tool` 1.2-3", "components.json:"]);
    }
}

#[test]
fn a_package_without_a_placement_fails_the_plan() {
    with_package(json!({ "default": { "current": release("1") } }))
        .vhd("plan ubuntu-24.04-gen2")
        .exits(
            2,
            &[
                "`tool` has no placement",
                "components.json:",
                "[[component]]",
            ],
        );
}

#[test]
fn malformed_json_gives_its_line_and_key() {
    for (text, phrases) in [
        (
            "{\n\"Packages\": [\n{\"name\": 5}]}",
            ["components.json:3", "`Packages[0].name`"],
        ),
        (
            "{\n\"Packages\": [],\n}",
            ["components.json:3", "trailing comma"],
        ),
        (
            "{\n\"packages\": []}",
            ["components.json:2", "did you mean `Packages`"],
        ),
        ("", ["components.json", "EOF"]),
    ] {
        let project = Project::extending("").file(CATALOG, text);
        project.vhd("components debian-12-gen2").exits(2, &phrases);
    }
    let nested = format!("{{\"x\": {}", "[".repeat(100_000));
    let project = Project::extending("").file(CATALOG, nested);
    project
        .vhd("components debian-12-gen2")
        .exits(2, &["components.json"]);
}

#[test]
fn a_key_without_effect_is_reported_once_whatever_the_line_ends() {
    let entry = json!({ "latestVersion": "1", "previousLatestVersion": "0", "containerImagePrefetch": { "a": 1 } });
    let image = json!({ "downloadURL": "r.test/app:*", "amd64OnlyVersions": ["x"], "multiArchVersionsV2": [entry, entry] });
    let text = format!("\u{feff}{:#}", json!({ "ContainerImages": [image] })).replace('\n', "\r\n");
    let project = Project::empty().file("my file.json", text);
    let line = "components ubuntu-24.04-gen2 --file 'my file.json'";
    let stderr = project.vhd(line).succeeds().stderr;
    assert_eq!(stderr.matches("has no effect").count(), 1, "{stderr}");
    let expected = ["r.test/app:x", "r.test/app:1", "r.test/app:0"];
    assert_eq!(column(&project.json(line)["images"], "reference"), expected);
    let on_arm = project.json(&line.replace("gen2", "gen2-arm64"));
    assert_eq!(column(&on_arm["images"], "reference"), expected[1..]);
}

#[test]
fn a_workspace_adds_replaces_removes_and_picks_kubernetes() {
    let project = Project::extending(
        r#"
        [[set]]
        when = { os_version = "24.04" }
        kubernetes = ["1.35"]
        [[component]]
        name = "agent"
        version = "2.0"
        placement = "install"
        when = { os_version = "24.04" }
        [[component]]
        name = "runc"
        version = "9.9"
        when = { os = "ubuntu" }
        [[component]]
        name = "pause"
        image = "r.test/sandbox:1"
        [[remove]]
        components = ["coredns", "kubctl"]
        "#,
    );
    let components = &project.json("plan ubuntu-24.04-gen2")["components"];
    assert_eq!(versions(components, "agent"), ["2.0"]);
    assert_eq!(
        (&components[0]["version"], &components[0]["package"]),
        (&json!("9.9"), &json!("moby-runc"))
    );
    for name in ["kubelet", "kube-proxy"] {
        assert!(matches!(&versions(components, name)[..], [only] if only.contains("1.35.")));
    }
    let other = project.json("components ubuntu-22.04-gen2");
    assert!(versions(&other["packages"], "agent").is_empty());
    assert_eq!(other["images"][0]["reference"], "r.test/sandbox:1");
    assert!(!column(&other["images"], "name").contains(&"coredns"));
    project
        .vhd("plan debian-12-gen2")
        .exits(0, &["did you mean `kubectl`"]);
}

#[test]
fn impossible_entries_are_refused_with_their_line() {
    for (entry, phrase) in [
        (
            "[[set]]\nkubernetes = ['1.20']",
            "no package for Kubernetes 1.20",
        ),
        (
            "[[component]]\nplacement = 'cache'",
            "needs a `name` or an `image`",
        ),
        (
            "[[component]]\nimage = 'r.test/App'",
            "is not an image's name",
        ),
        (
            "[[component]]\nname = 'a'\nversion = '1'\nplacement = 'cache'",
            "absolute `directory`",
        ),
        (
            "[[component]]\nname = 'a'\nversion = ['1', '2']\nplacement = 'install'",
            "several versions",
        ),
        (
            "[[component]]\nname = 'a'\nversion = '1; reboot'",
            "a version is letters",
        ),
        (
            "[[component]]\nname = 'a'\nversion = '1'\nurl = 'ftp://r.test/a'",
            "not an HTTP",
        ),
        (
            "[[component]]\nimage = 'r.test/app:1'\n[[component]]\nname = 'app'\nversion = '2'",
            "cannot change the tag",
        ),
        ("[network]\nallow = ['https://r.test/a']", "is not a host"),
        (
            "[network]\nmirrors = { 'r.test' = 'https://m.test' }",
            "cannot stand in",
        ),
    ] {
        let outcome = Project::extending(entry).vhd("plan ubuntu-24.04-gen2");
        outcome.exits(2, &[phrase, "vhd.toml:"]);
    }
    let outcome = Project::extending("[network]\nproxy = 'http://me:hunter22@proxy.test'")
        .vhd("plan ubuntu-24.04-gen2")
        .exits(2, &["`https_proxy`"]);
    assert!(!outcome.stderr.contains("hunter22"));
}

#[test]
fn without_their_step_a_target_has_no_components() {
    let project =
        Project::extending("[[remove]]\nsteps = ['components']").file(CATALOG, "not JSON");
    assert_eq!(project.json("plan debian-12-gen2")["components"], json!([]));
}

#[test]
fn a_local_file_stands_in_and_changes_the_fingerprint() {
    let project = Project::empty().file("my kubelet", "one").file(
        "pause.tar",
        Image::new("pause", &["amd64"]).export("localhost/mine:7"),
    );
    let line = "plan debian-12-gen2 --local 'kubelet=my kubelet' --local pause=pause.tar";
    let before = project.json(line);
    assert_eq!(before["components"][3]["local"]["name"], "my kubelet");
    assert_eq!(before["components"][4]["url"], "localhost/mine:7");
    project.write("my kubelet", "two");
    assert_ne!(project.json(line)["fingerprint"], before["fingerprint"]);

    let added = project.json("plan ubuntu-24.04-gen2 --local 'kubelet@1.99.0=my kubelet'");
    assert_eq!(versions(&added["components"], "kubelet").len(), 4);
    for (flag, phrase) in [
        ("kubelet=pause.tar", "kubelet@1.34"),
        ("kublet=pause.tar", "did you mean `kubelet`"),
        ("pause=absent.tar", "absent.tar"),
        ("'pause=my kubelet'", "is not an image archive"),
        ("kubelet", "NAME=PATH"),
    ] {
        project
            .vhd(&format!("plan ubuntu-24.04-gen2 --local {flag}"))
            .exits(2, &[phrase]);
    }
}

#[test]
fn the_variable_is_used_only_where_it_clearly_fits() {
    let entries = "kubelet=absent\nother=absent\n\nkubelet=mine\nrunc@0.1=absent\n";
    let project = Project::empty().file("mine", "x").env("VHD_LOCAL", entries);
    let locals = |line: &str| {
        let components = project.json(line)["components"].clone();
        components
            .as_array()
            .unwrap()
            .iter()
            .filter(|c| !c["local"].is_null())
            .count()
    };
    assert_eq!(locals("plan debian-12-gen2 --builder qemu"), 1);
    assert_eq!(locals("plan debian-12-gen2 --builder azure"), 0);
    assert_eq!(locals("plan ubuntu-24.04-gen2 --builder qemu"), 0);
}
