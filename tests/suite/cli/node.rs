//! `vhd node`, and the node config that it shares with `--pis` and `vhd test`.

use crate::support::{Project, VERSION};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::os::unix::fs::PermissionsExt;

const TOKEN: &str = "abcdef.0123456789abcdef";
const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n";
pub const CONFIG: &str = r#"format = 1
[base]
kubernetes_version = "1.34"
[cluster]
server = "https://cluster.example:443"
ca = "ca.crt"
[node]
"#;
const RUN: &str = "node debian-12-gen2 pool.toml --out data";

pub fn with_config(project: Project, config: &str) -> Project {
    project
        .file("pool.toml", config)
        .file("ca.crt", CERTIFICATE)
        .env("BOOTSTRAP_TOKEN", TOKEN)
}

fn decode(text: &Value) -> Vec<u8> {
    BASE64_STANDARD
        .decode(text.as_str().unwrap().trim_start_matches("data:;base64,"))
        .unwrap()
}

pub fn written_files(project: &Project) -> Vec<Vec<u8>> {
    let text = project.read("data/custom-data");
    let config: Value =
        serde_json::from_str(text.strip_prefix("#cloud-config\n").unwrap()).unwrap();
    config["write_files"]
        .as_array()
        .unwrap()
        .iter()
        .map(|file| decode(&file["content"]))
        .collect()
}

/// The record that a build of the workspace, as it is now, would leave.
fn record_image(project: &Project, folder: &str) {
    let plan = project.json("plan debian-12-gen2 --builder qemu");
    let record = json!({
        "format": 1, "target": "debian-12-gen2", "image_version": VERSION, "fingerprint": plan["fingerprint"],
        "builder": "qemu", "image": plan["image"], "sku": "debian-12-gen2", "definition": "debian-12-gen2",
        "started_at": "2026-01-05T00:00:00Z", "seconds": 1, "files": plan["files"],
        "base": { "kind": "cloud-image", "source": "base.img", "sha256": "" },
        "tools": {}, "steps": [], "warnings": [], "hosts": [], "tasks": [], "outputs": {},
    });
    project.write(&format!("{folder}/build.json"), record.to_string());
}

#[test]
fn custom_data_carries_the_configuration_and_only_the_command_has_the_token() {
    let config = format!(
        "{CONFIG}labels = {{ pool = \"a\" }}\nvalues.text = \"$(id) 'é' \\n\"\nkubelet.maxPods = 30"
    );
    let project = with_config(Project::empty(), &config);
    let outcome = project.vhd(RUN).succeeds();

    let [config] = &written_files(&project)[..] else {
        panic!("expected the configuration alone")
    };
    assert!(!format!("{outcome:?}{}", String::from_utf8_lossy(config)).contains(TOKEN));
    let config: Value = serde_json::from_slice(config).unwrap();
    assert_eq!(config["cluster"]["ca"], CERTIFICATE);
    assert_eq!(config["node"]["labels"], json!({ "pool": "a" }));
    assert_eq!(config["node"]["kubelet"], json!({ "maxPods": 30 }));
    assert_eq!(config["node"]["values"]["text"], "$(id) 'é' \n");
    let settings = "data/protected-settings.json";
    assert!(project.read(settings).contains(&format!(
        "{TOKEN}; exec /opt/azure/containers/provision_start.sh"
    )));
    assert_eq!(
        project
            .path(settings)
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}

#[test]
fn an_image_without_cloud_init_gets_ignition() {
    let project = with_config(Project::empty(), CONFIG);
    project
        .vhd("node acl-gen2-tl pool.toml --out data")
        .succeeds();
    let ignition: Value = serde_json::from_str(&project.read("data/custom-data")).unwrap();
    let file = &ignition["storage"]["files"][0];
    assert_eq!(file["path"], "/opt/azure/containers/node-config.json");
    let config: Value = serde_json::from_slice(&decode(&file["contents"]["source"])).unwrap();
    assert_eq!(config["base"]["kubernetes_version"], "1.34");
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let project = with_config(Project::empty(), CONFIG);
    project.vhd(RUN).succeeds();
    let plain = project.read("data/custom-data");
    for (name, text) in [("pool.toml", CONFIG), ("ca.crt", CERTIFICATE)] {
        project.write(name, format!("\u{feff}{}", text.replace('\n', "\r\n")));
    }
    project.vhd(RUN).succeeds();
    assert_eq!(project.read("data/custom-data"), plain);
}

#[test]
fn a_date_becomes_text_and_what_json_cannot_hold_is_refused() {
    let project = |line| with_config(Project::empty(), &format!("{CONFIG}{line}"));
    let dated = project("kubelet.taints = [{ added = 2026-01-05 07:32:00Z, day = 2026-01-05 }]");
    dated.vhd(RUN).succeeds();
    let config: Value = serde_json::from_slice(&written_files(&dated)[0]).unwrap();
    assert_eq!(
        config["node"]["kubelet"]["taints"],
        json!([{ "added": "2026-01-05T07:32:00Z", "day": "2026-01-05" }])
    );
    for line in ["kubelet.a = nan", "kubelet.a = [-inf]", "values = 07:32:00"] {
        project(line).vhd(RUN).exits(2, &["pool.toml:8"]);
    }
}

#[test]
fn a_mistake_is_shown_with_its_line() {
    for (line, phrase) in [
        ("lables = {}", "did you mean `labels`?"),
        ("name = \"Node_0\"", "expected a node name"),
        ("labels.a = \"b,c=d\"", "expected a label's value"),
        (
            "labels.\"node-role.kubernetes.io/worker\" = \"\"",
            "may not give itself",
        ),
        ("taints = [\"a=b\"]", "key=value:NoSchedule"),
        ("kubelet_flags = [\"--v=2 --x\"]", "without spaces"),
        (&format!("token = \"{TOKEN}\""), "unknown key `token`"),
    ] {
        let project = with_config(Project::empty(), &format!("{CONFIG}{line}"));
        let outcome = project.vhd(RUN).exits(2, &[phrase, "pool.toml:8"]);
        assert!(!outcome.stderr.contains(TOKEN) && !project.path("data").exists());
    }
}

#[test]
fn what_cannot_make_a_node_is_refused() {
    let project = || with_config(Project::empty(), CONFIG);
    let key = format!("{CERTIFICATE}-----BEGIN EC PRIVATE KEY-----");
    for (project, phrase) in [
        (
            project().env("BOOTSTRAP_TOKEN", "$(BOOTSTRAP_TOKEN)"),
            "is not set",
        ),
        (
            project().env("BOOTSTRAP_TOKEN", "a; reboot"),
            "expected a bootstrap token",
        ),
        (
            project().file("ca.crt", &CERTIFICATE[..40]),
            "whole PEM certificates",
        ),
        (project().file("ca.crt", key), "private key"),
        (
            project().file("ca.crt", CERTIFICATE.repeat(1000)),
            "at most 65535",
        ),
        (
            project().file("pool.toml", "format = 2\nnew = 1"),
            "upgrade `vhd`",
        ),
        (
            project().file("pool.toml", CONFIG.split("[cluster]").next().unwrap()),
            "names no cluster",
        ),
        (
            project().file("data/notes.txt", ""),
            "choose another `--out`",
        ),
    ] {
        project.vhd(RUN).exits(2, &[phrase]);
        assert!(!project.path("data/custom-data").exists());
    }
}

#[test]
fn a_hotfix_carries_only_the_scripts_that_changed() {
    let manifest = "[[file]]\nfrom = \"hooks\"\nto = \"/opt/azure/containers/node-prep.d/\"\n\
                    [[file]]\nfrom = \"motd\"\nto = \"/etc/notice\"\n";
    let project = with_config(Project::extending(manifest), CONFIG).file("motd", "old");
    for hook in ["same", "edited", "dropped"] {
        project.write(&format!("hooks/{hook}"), "#!/bin/sh\n");
    }
    record_image(&project, "image");
    let run = format!("{RUN} --hotfix image");
    project.vhd(&run).exits(2, &["no script has changed"]);
    project
        .vhd("node ubuntu-24.04-gen2 pool.toml --out data --hotfix image")
        .exits(2, &["the image is `debian-12-gen2`"]);

    project.write("hooks/edited", "#!/bin/sh\ntrue\n");
    project.write("motd", "new");
    std::fs::remove_file(project.path("hooks/dropped")).unwrap();
    project
        .vhd(&run)
        .exits(0, &["`/etc/notice` has changed, but is no script"]);
    let [archive, config] = &written_files(&project)[..] else {
        panic!("expected two files")
    };
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(&archive[..]));
    let paths: Vec<_> = archive
        .entries()
        .unwrap()
        .map(|entry| entry.unwrap().path().unwrap().display().to_string())
        .collect();
    assert_eq!(paths, ["opt/azure/containers/node-prep.d/edited"]);
    let hotfix = &serde_json::from_slice::<Value>(config).unwrap()["hotfix"];
    assert_eq!(hotfix["image_version"], VERSION);
    assert_eq!(
        hotfix["remove"],
        json!(["/opt/azure/containers/node-prep.d/dropped"])
    );
}

#[test]
fn a_bake_that_cannot_work_is_refused_before_any_build() {
    let project = with_config(Project::extending(""), CONFIG);
    record_image(&project, "image");
    let bake = |rest: &str| project.vhd(&format!("build --pis pool.toml {rest}"));
    bake("debian-12-gen2 --from image --builder azure").exits(2, &["was built locally"]);
    bake("debian-12-gen2 --from image --image-version 202601.06.0")
        .exits(2, &["keeps its parent's version"]);
    bake("ubuntu-24.04-gen2 --from image --builder azure").exits(2, &["holds `debian-12-gen2`"]);
    project.write(
        "vhdbuilder/vhd.toml",
        "format = 1\nextends = \"builtin\"\n[[remove]]\nsteps = [\"base-prep\"]",
    );
    bake("debian-12-gen2 --image-version today").exits(2, &["`bake = true`"]);
}

#[test]
fn a_mistake_in_a_check_is_found_before_any_boot() {
    for (check, phrase) in [
        (
            "name = \"files\"\nrun = \"true\"",
            "already a check named `files`",
        ),
        ("name = \"mine\"", "exactly one of"),
        ("name = \"mine\"\nscript = \"absent.sh\"", "matches no file"),
    ] {
        let project = Project::extending(&format!("[[check]]\n{check}"));
        record_image(&project, "image");
        project.vhd("test image").exits(2, &[phrase, "vhd.toml:"]);
    }
}

#[test]
fn a_node_that_needs_fips_encryption_says_so() {
    let project = with_config(Project::empty(), CONFIG);
    for (target, is_needed) in [
        ("ubuntu-22.04-gen2-fips", true),
        ("ubuntu-22.04-gen2", false),
    ] {
        let said = project
            .vhd(&format!("node {target} pool.toml --out {target}"))
            .succeeds();
        assert_eq!(said.stderr.contains("enableFips1403Encryption"), is_needed);
    }
}

#[test]
fn images_are_named_in_full_in_a_format_that_an_older_image_refuses() {
    let config = "format = 1\ncluster = { server = 'https://api.test', ca = 'ca.pem' }\n\
                  [base]\nkubernetes_version = '1.34'\nnetwork_plugin = 'none'\nimages = ['busybox:1']\n";
    let project = Project::empty()
        .env("BOOTSTRAP_TOKEN", "abcdef.0123456789abcdef")
        .file(
            "ca.pem",
            "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n",
        )
        .file("pool.toml", config)
        .file("untagged.toml", config.replace(":1", ""));
    project
        .vhd("node debian-12-gen2 pool.toml --out pool")
        .succeeds();
    let data: serde_json::Value =
        serde_json::from_str(&project.read("pool/custom-data")[13..]).unwrap();
    let sent = BASE64_STANDARD.decode(data["write_files"][0]["content"].as_str().unwrap());
    let sent: serde_json::Value = serde_json::from_slice(&sent.unwrap()).unwrap();
    assert_eq!(
        (&sent["format"], &sent["base"]["images"][0]),
        (&3.into(), &"docker.io/library/busybox:1".into())
    );
    project
        .vhd("node debian-12-gen2 untagged.toml --out pool")
        .exits(2, &["untagged.toml:6", "tag or digest"]);
    project
        .vhd("node windows-2022-gen2 pool.toml --out pool")
        .exits(2, &["is for Linux"]);
}
