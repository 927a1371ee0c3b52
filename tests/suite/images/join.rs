//! Images that become nodes. A boot costs minutes, so each shows several things.

use crate::support::images::{Disk, TARGET, node_image};
use crate::support::registry::{Image, Registry};
use crate::support::{Outcome, Project, VERSION, column, read_json};
use serde_json::Value;
use std::path::PathBuf;

const CONFIG: &str = "format = 1\ntimeout_minutes = 30\n[base]\nkubernetes_version = \"1.34\"\n";
const HOME: &str = "/opt/azure/containers";

fn baked_folder(project: &Project, name: &str) -> PathBuf {
    project.output(&format!("pis/{name}"))
}

fn bake(project: &Project, config: &str, builder: &str) -> Outcome {
    let parent = node_image().display();
    project.vhd(&format!(
        "build {TARGET} --builder {builder} --pis {config} --from '{parent}'"
    ))
}

/// A bake's step that gives `basePrep` a hook, as a mapped file of the parent would.
fn with_hook(script: &str) -> Project {
    let step = format!(
        "[[step]]\nname = 'hook'\nbake = true\nbefore = 'base-prep'\n\
         run = 'install -D $VHD_STAGING/hook {HOME}/base-prep.d/hook'\n\
         [[file]]\nfrom = 'hook'\nto = '/var/lib/vhd-build/hook'\nstage = 'node'\n"
    );
    let project = Project::extending(&step).cached();
    project
        .file("hook", format!("#!/bin/bash\n{script}\n"))
        .file("general.toml", CONFIG)
}

fn failures(result: &Value) -> Vec<&str> {
    let checks = result["checks"].as_array().unwrap().iter();
    checks
        .filter(|check| check["passed"] != true)
        .map(|check| check["name"].as_str().unwrap())
        .collect()
}

#[track_caller]
pub fn assert_joined(result: &Value) {
    assert_eq!(failures(result), [""; 0]);
    let ran = column(&result["checks"], "name");
    for name in [
        "disk",
        "generalized",
        "files",
        "stamps",
        "units",
        "components",
        "images",
        "ready",
        "pod",
    ] {
        assert!(ran.contains(&name), "no `{name}` in {ran:?}");
    }
    eprintln!("{}", result["phases"]);
}

#[test]
#[ignore = "needs root, QEMU and a control plane"]
fn the_plain_image_joins_and_runs_a_pod() {
    let project = Project::empty().cached();
    let result = project.json(&format!(
        "test '{}' --join --junit test.xml",
        node_image().display()
    ));
    assert_joined(&result);
    assert!(column(&result["phases"], "name").contains(&"provision/basePrep"));
    let junit = project.read("test.xml");
    assert!(
        junit.contains(r#"failures="0""#)
            && junit.contains(r#"name="pod""#)
            && junit.contains("seconds.boot")
    );
}

#[test]
#[ignore = "needs root and Packer"]
fn a_bake_inherits_the_records_of_its_parent() {
    let project = Project::extending("").cached().file("general.toml", CONFIG);
    bake(&project, "general.toml", "nspawn").succeeds();
    let folder = baked_folder(&project, "general");
    let (record, parent) = (
        read_json(folder.join("build.json")),
        read_json(node_image().with_file_name("build.json")),
    );
    assert_eq!(record["image_version"], VERSION);
    assert_eq!(
        record["definition"],
        format!("{}-pis-general", parent["definition"].as_str().unwrap())
    );
    assert_eq!(
        record["pis"]["parent"]["sha256"],
        parent["outputs"][format!("{TARGET}.vhd")]["sha256"]
    );
    assert_eq!(
        record["outputs"]["image-bom.json"],
        parent["outputs"]["image-bom.json"]
    );
    assert_eq!(record["components"], parent["components"]);
    assert!(
        std::fs::read_to_string(folder.join("sbom.cdx.json"))
            .unwrap()
            .contains("/opt/bin/kubelet-1.34")
    );
    bake(&project, "general.toml", "nspawn").exits(0, &["is up to date"]);
}

#[test]
#[ignore = "needs root, Packer and a registry"]
fn slow_kubelet_finds_a_pools_images_by_tag_and_by_digest() {
    let registry = Registry::start(false);
    let images = ["one", "two", "three"].map(|name| Image::new(name, &["amd64", "arm64"]));
    for (name, image) in ["one", "two", "three"].iter().zip(&images) {
        registry.push(name, "1", image);
    }
    let (host, digests) = (&registry.address, images.map(|image| image.digest()));
    let config = format!(
        "{CONFIG}registry_mirrors = {{ 'r.test:5000' = 'http://{host}' }}\n\
         images = ['r.test:5000/one:1', 'r.test:5000/two@{}', 'r.test:5000/three:1@{}']",
        digests[1], digests[2]
    );
    let manifest = format!(
        "network.allow = ['{host}']\n[[check]]\nname = 'pulled'\nrun = '''\n\
         systemctl start containerd; source {HOME}/lib/cri.sh\n\
         for name in one:1 one@{} two@{} three:1@{}; do [ $(cri_image r.test:5000/$name) = present ]; done'''",
        digests[0], digests[1], digests[2]
    );
    let project = Project::extending(&manifest).cached();
    project.write("general.toml", config);
    bake(&project, "general.toml", "nspawn").succeeds();
    let folder = baked_folder(&project, "general");
    let result = project.json(&format!("test '{}' --native", folder.display()));
    let ran = column(&result["checks"], "name");
    assert!(ran.contains(&"images") && ran.contains(&"pulled"));
}

#[test]
#[ignore = "needs root, QEMU and a control plane"]
fn slow_a_baked_image_joins_a_later_cluster_and_reports_a_failing_node_prep() {
    let project = Project::extending("").cached().file("general.toml", CONFIG);
    bake(&project, "general.toml", "nspawn").succeeds();
    let folder = baked_folder(&project, "general");
    let test = format!("test '{}' --join --format json", folder.display());
    let first: Value = serde_json::from_str(&project.vhd(&test).succeeds().stdout).unwrap();
    assert_joined(&first);
    assert!(!column(&first["phases"], "name").contains(&"provision/basePrep"));

    // The second node gets a failing hook as a hotfix, and checks of which some must fail.
    let manifest = format!(
        "format = 1\nextends = 'builtin'\n[[file]]\nfrom = 'hook'\nto = '{HOME}/node-prep.d/hook'\n\
         [[check]]\nname = 'own'\nrun = 'test $VHD_PIS = general'\n\
         [[check]]\nname = 'own-failing'\nrun = 'echo \"not ok part: <why>\"'\n"
    );
    project.write("vhdbuilder/vhd.toml", manifest);
    project.write("hook", "#!/bin/sh\nexit 9\n");
    let mut doctored = read_json(folder.join("build.json"));
    let files = doctored["files"].as_array_mut().unwrap().iter_mut();
    let unit = files.filter(|file| file["to"] == "/etc/systemd/system/kubelet.service");
    unit.for_each(|file| file["mode"] = "0600".into());
    std::fs::write(folder.join("build.json"), doctored.to_string()).unwrap();
    let outcome = project
        .vhd(&format!("{test} --hotfix --junit test.xml"))
        .exits(1, &["provision"]);
    let second: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(
        failures(&second),
        ["files", "own-failing/part", "own-failing", "provision"]
    );
    assert!(column(&second["checks"], "name").contains(&"own"));
    assert_eq!(second["provision"]["ExitName"], "HOOK_FAILED");
    assert!(project.read("test.xml").contains("&lt;why&gt;"));
    assert_ne!(first["machine"]["id"], second["machine"]["id"]);
    assert_ne!(
        first["machine"]["host_keys"][0],
        second["machine"]["host_keys"][0]
    );
}

#[test]
#[ignore = "needs root and Packer"]
fn slow_a_bake_that_leaks_or_fails_captures_nothing() {
    for (hook, phrases) in [
        (
            "[[ $BOOTSTRAP_TOKEN != abcdef.* ]] && echo $BOOTSTRAP_TOKEN >/etc/leaked.conf",
            ["BOOTSTRAP_TOKEN", "/etc/leaked.conf"],
        ),
        (
            "jq -r .cluster.ca $NODE_CONFIG >/opt/ca.crt",
            ["CLUSTER_CA", "/opt/ca.crt"],
        ),
        ("exit 5", ["243 HOOK_FAILED", "status 5"]),
        (
            "systemctl enable kubelet",
            ["kubelet was enabled", "base-prep"],
        ),
    ] {
        let project = with_hook(hook).env("BOOTSTRAP_TOKEN", "abcdef.0123456789abcdef");
        bake(&project, "general.toml", "nspawn").exits(1, &phrases);
        assert!(!baked_folder(&project, "general").exists());
    }
}

#[test]
#[ignore = "needs root, Packer and QEMU"]
fn slow_a_bake_also_works_under_qemu() {
    let project = with_hook("touch /etc/baked");
    bake(&project, "general.toml", "qemu").succeeds();
    let disk = Disk::open(&baked_folder(&project, "general").join(format!("{TARGET}.vhd")));
    assert!(disk.has("/etc/baked") && disk.has(&format!("{HOME}/base_prep.complete")));
    assert!(!disk.has("/var/log/azure/aks/provision.json"));
}
