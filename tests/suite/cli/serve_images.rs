//! The image routes of `vhd serve`, and the distros of a workspace.

use crate::support::service::*;
use crate::support::{Project, VERSION, repository};
use serde_json::{Value, json};

const UBUNTU: &str = "aks-ubuntu-containerd-24.04-gen2";
const REGION: &str = "southcentralus";

/// Those that AgentBaker's `bakerapi_test.go` looks for and builtin builds, by gallery.
#[rustfmt::skip]
const BUILT: [(&str, &str, &[&str]); 4] = [
    ("aksubuntu", "resourcegroup", &[
        "ubuntu-fips-containerd-20.04", "ubuntu-fips-containerd-20.04-gen2", "ubuntu-containerd-20.04-cvm-gen2",
        "ubuntu-containerd-22.04", "ubuntu-containerd-22.04-gen2", "ubuntu-containerd-22.04-tl-gen2",
        "ubuntu-containerd-24.04", "ubuntu-containerd-24.04-gen2", "ubuntu-containerd-24.04-tl-gen2",
        "ubuntu-containerd-24.04-cvm-gen2", "ubuntu-arm64-containerd-22.04-gen2", "ubuntu-arm64-containerd-24.04-gen2",
    ]),
    ("aksazurelinux", "resourcegroup", &[
        "azurelinux-v3", "azurelinux-v3-gen2", "azurelinux-v3-fips", "azurelinux-v3-gen2-fips", "azurelinux-v3-cvm-gen2",
        "azurelinux-v3-arm64-gen2", "azurelinux-v3-arm64-gen2-fips",
        "acl-gen2-tl", "acl-arm64-gen2-tl", "acl-gen2-fips-tl", "acl-arm64-gen2-fips-tl",
    ]),
    ("AKSUbuntuEdgeZone", "AKS-Ubuntu-EdgeZone", &[
        "ubuntu-edgezone-containerd-22.04", "ubuntu-edgezone-containerd-22.04-gen2",
        "ubuntu-edgezone-containerd-24.04", "ubuntu-edgezone-containerd-24.04-gen2",
    ]),
    ("AKSAzureLinuxEdgeZone", "AKS-AzureLinux-EdgeZone", &["azurelinux-v3-edgezone", "azurelinux-v3-edgezone-gen2"]),
];

fn tagged(manifest: &str) -> Project {
    let project = Project::extending(manifest).committed();
    for tag in ["v0.20260105.0", "v0.20251201.3", "v1.0.0"] {
        project.git(&format!("tag {tag}"));
    }
    project
}

fn image(gallery: &str, definition: &str, version: &str) -> Value {
    json!({ "ResourceGroup": "resourcegroup", "Gallery": gallery, "Definition": definition, "Version": version, "SubscriptionID": "somesubid" })
}

#[test]
fn the_images_are_those_that_agentbakers_tests_expect() {
    let project = tagged("");
    let service = project.serve("--from tags");
    let latest = |distro| service.post(LATEST, &image_request(distro, REGION));
    assert_eq!(
        latest(UBUNTU).json(),
        image("aksubuntu", "2404gen2containerd", VERSION)
    );
    latest("unknown").refuses(&["`Distro` names no distro"]);
    latest("aks-ubuntu-containerd-24.04-gen3")
        .refuses(&["did you mean `aks-ubuntu-containerd-24.04-gen2`"]);
    latest("CustomizedImage").refuses(&["the caller brings its own"]);
    latest("aks-windows-2025").refuses(&["`windows-2025-gen1` has no release"]);

    let all = service.post(ALL, &image_request("", REGION)).json();
    for (gallery, group, distros) in BUILT {
        for distro in distros {
            let image = &all[format!("aks-{distro}")];
            let found =
                ["Gallery", "ResourceGroup", "SubscriptionID", "Version"].map(|key| &image[key]);
            assert_eq!(found, [gallery, group, "somesubid", VERSION], "{distro}");
        }
    }
    // Each release is named as `vhd publish` names it, and can be asked for.
    let served = Vec::from_iter(
        all.as_object()
            .unwrap()
            .values()
            .map(|it| &it["Definition"]),
    );
    for row in project.json("matrix release").as_array().unwrap() {
        assert_eq!(
            served.contains(&&row["definition"]),
            row["os"] != "windows",
            "{row}"
        );
    }

    let reply = service
        .post(
            BOOTSTRAP,
            &linux_request("aks-ubuntu-containerd-22.04-gen2"),
        )
        .json();
    assert_eq!(
        reply["SigImageConfig"],
        image("aksubuntu", "2204gen2containerd", VERSION)
    );
    let reply = service.post(BOOTSTRAP, &windows_request());
    assert_eq!(reply.json()["SigImageConfig"], Value::Null);
    assert_eq!(
        reply.warnings,
        ["`windows-2022-gen2` has no release for this region"]
    );
    for distro in [
        "Image",
        "ImageLinuxGuard",
        "ImageTrustedLaunch",
        "WindowsOSImage",
    ] {
        let reply = service
            .post(BOOTSTRAP, &least_request(&format!("Customized{distro}")))
            .json();
        assert!(reply["SigImageConfig"].is_null() && reply["CSE"].is_string());
    }

    let mut request = with(
        image_request(UBUNTU, REGION),
        json!({ "SIGConfig": { "tenantID": "" } }),
    );
    request["SIGConfig"]["galleries"]
        .as_object_mut()
        .unwrap()
        .remove("AKSWindows");
    for route in [LATEST, ALL] {
        let lacks = [
            "`SIGConfig.tenantID` is missing",
            "`SIGConfig.galleries` lacks `AKSWindows`",
        ];
        service.post(route, &request).refuses(&lacks);
    }
}

#[test]
fn definitions_that_are_named_by_sku_are_those_of_aks() {
    let project = tagged("[[set]]\nwhen = { os = ['ubuntu', 'azurelinux'] }\ndefinition = '{sku}'");
    let all = project
        .serve("--from tags")
        .post(ALL, &image_request("", REGION))
        .json();
    for (distro, definition) in [
        ("aks-azurelinux-v3", "V3"),
        ("aks-azurelinux-v3-gen2", "V3gen2"),
        ("aks-azurelinux-v3-arm64-gen2", "V3gen2arm64"),
        (
            "aks-ubuntu-containerd-20.04-cvm-gen2",
            "2004gen2CVMcontainerd",
        ),
    ] {
        assert_eq!(all[distro]["Definition"], definition);
    }
}

#[test]
fn the_request_of_the_manual_is_answered() {
    let page = fs_err::read_to_string(repository("docs/serve.md")).unwrap();
    let example = page
        .split("```")
        .find_map(|block| block.strip_prefix("json\n"));
    let example = example
        .unwrap()
        .replace("...", r"QUJD\n-----END CERTIFICATE-----");
    let project = Project::empty();
    let service = project.serve("--from out ubuntu-24.04-gen2");
    let reply = service.send(&client(), BOOTSTRAP, &example, None);
    assert_eq!(reply.config()["node"]["labels"]["agentpool"], "general");
}

#[test]
fn a_workspace_adds_replaces_holds_and_drops_distros_and_no_fingerprint_changes() {
    let project = tagged(
        r#"[serve]
required_galleries = []
leave_out = ["*edgezone*"]
[serve.distros]
ours = { target = "debian-12-gen2", gallery = "Ours" }
aks-cblmariner-v2 = { gallery = "AKSCBLMariner", definition = "V2", version = "202512.06.0" }
aks-azurelinux-v3-gen2 = { target = "V3gen2", gallery = "AKSAzureLinux", definition = "V3gen2", version = "202512.01.3" }
aks-azurelinux-v3 = { target = "V3", gallery = "AKSAzureLinux", version = "202402.27.0" }
"#,
    );
    let service = project.serve("--from tags debian-12-gen2 azurelinux-3-gen1 azurelinux-3-gen2");
    let expected = json!({
        "aks-cblmariner-v2": image("akscblmariner", "V2", "202512.06.0"),
        "aks-azurelinux-v3-gen2": image("aksazurelinux", "V3gen2", "202512.01.3"),
    });
    assert_eq!(
        service.post(ALL, &image_request("", REGION)).json(),
        expected
    );
    let latest = |distro| service.post(LATEST, &image_request(distro, REGION));
    latest("aks-azurelinux-v3").refuses(&["has no release 202402.27.0"]);
    latest("ours").refuses(&["lacks `Ours`"]);
    let galleries = json!({ "Ours": { "galleryName": "ours", "resourceGroup": "resourcegroup" } });
    let mut request = image_request("ours", "");
    request["SIGConfig"]["galleries"] = galleries;
    assert_eq!(
        service.post(LATEST, &request).json(),
        image("ours", "debian-12-gen2", VERSION)
    );
    service
        .post(BOOTSTRAP, &least_request("aks-cblmariner-v2"))
        .refuses(&["does not build this distro"]);

    let fingerprint =
        |project: &Project| project.json("plan debian-12-gen2")["fingerprint"].clone();
    assert_eq!(fingerprint(&project), fingerprint(&Project::extending("")));
}

#[test]
fn a_wrong_distro_stops_only_the_server_and_shows_its_line() {
    for (entry, phrase) in [
        ("{ target = 'debian-12-gen3' }", "unknown target"),
        ("{ gallery = 'G', definition = 'd' }", "needs `target`"),
        (
            "{ target = 'debian-12-gen2', version = '202601.05.0' }",
            "need `gallery`",
        ),
        (
            "{ target = 'debian-12-gen2', gallery = 'G', version = 'new' }",
            "`new`",
        ),
    ] {
        let project = Project::extending(&format!("serve.distros.ours = {entry}"));
        project.vhd("matrix").succeeds();
        project
            .vhd("serve --addr 127.0.0.1:0 --from out debian-*")
            .exits(2, &[phrase, "vhd.toml:3"]);
    }
    let unnamed = Project::empty().vhd("serve --addr 127.0.0.1:0 --from out debian-12-gen1");
    unnamed.exits(2, &["[serve.distros]"]);
}

#[test]
fn a_build_in_out_is_served_once_it_is_no_candidate() {
    let project = crate::support::review::small_workspace()
        .with_toml("[[set]]\nbase = { publisher = 'p', offer = 'o', sku = 's' }");
    let build = |version: &str, file: &str, text: &str| {
        project.write(&format!("out/ubuntu-24.04-gen2/{version}/{file}"), text);
    };
    build(VERSION, "build.json", r#"{ "candidate": null }"#);
    build(
        "202601.06.0",
        "build.json",
        r#"{ "candidate": { "id": "an id" } }"#,
    );
    build("202601.07.0", "build.log", "");
    let service = project.serve("--from out --refresh 1");
    let version = || service.post(LATEST, &image_request(UBUNTU, REGION)).json()["Version"].clone();
    assert_eq!(version(), VERSION);
    build("202601.06.0", "vhd-publishing-info.json", "{}");
    service.wait_until(|| version() == "202601.06.0");
}

#[test]
fn the_last_answer_outlasts_its_source() {
    let project = tagged("");
    let service = project.serve("--from tags --refresh 1 ubuntu-24.04-gen2");
    let latest = || service.post(LATEST, &image_request(UBUNTU, REGION));
    let head = project.read(".git/HEAD");
    project.write(".git/HEAD", "broken");
    service.wait_until(|| service.log().contains("serving the last answer"));
    let health = service.get("/healthz");
    assert!(
        health.status == 200 && health.text.starts_with("stale: "),
        "{health:?}"
    );
    assert_eq!(latest().json()["Version"], VERSION);
    assert!(latest().warnings[0].starts_with("stale: "));
    project
        .vhd("serve --addr 127.0.0.1:0 --from tags")
        .exits(1, &["cannot list the tags"]);

    project.write(".git/HEAD", head);
    project.git("tag v0.20260105.1");
    service.wait_until(|| latest().json()["Version"] == "202601.05.1");
    service.wait_until(|| service.log().contains("can be read again"));
    assert_eq!(service.get("/healthz").text, "");
}
