//! The feature `root` and `vhd machine`, as far as they show without a guest. Each command here has a
//! mistake that stops it before it looks at this machine.

use crate::support::images::ROOT;
use crate::support::registry::Image;
use crate::support::{Project, VERSION, column};
use serde_json::json;

const LABEL: &str = include_str!("../../fixtures/root-label.json");
const CONFIG: &str = "format = 1\nbase.kubernetes_version = '1.33'\ncluster = { server = 'https://api.test', ca = 'ca.pem' }\n";
const CA: &str = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
const NATIVE: &str = if cfg!(target_arch = "aarch64") {
    "arm64"
} else {
    "amd64"
};

#[test]
fn a_root_is_a_layout_whatever_a_workspace_sets_for_all_its_disks() {
    let ubuntu = "ubuntu-24.04-gen2-root";
    let project = Project::extending(&format!(
        "targets = ['{ubuntu}']\n[[set]]\nwhen.family = 'linux'\noutputs = ['vhd', 'qcow2']\nplatform = 'generic'"
    ));
    for target in [ROOT, ubuntu] {
        let plan = project.json(&format!("plan {target} --builder nspawn"));
        assert_eq!(plan["settings"]["outputs"], json!(["oci"]));
        assert_eq!(plan["settings"]["platform"], "container");
        let steps = column(&plan["steps"], "name");
        assert!(steps.contains(&"root-units"), "{steps:?}");
        assert!(
            !["kernel", "boot-drivers", "declared-platform"]
                .iter()
                .any(|it| steps.contains(it))
        );
        project
            .vhd(&format!(
                "render {target} --image-version {VERSION} --builder nspawn --out r"
            ))
            .succeeds();
    }
    assert_eq!(column(&project.json("matrix '*-root'"), "name").len(), 2);
    let in_groups = project.json("matrix release pr extra 'debian-*'");
    assert!(
        !column(&in_groups, "name")
            .iter()
            .any(|name| name.ends_with("-root"))
    );
}

#[test]
fn what_a_root_cannot_be_is_refused_before_a_build() {
    let for_root = "[[set]]\nwhen.features = 'root'\n";
    let own_data =
        "[[provisioner]]\ncommand = 'true'\ncustom_data = 'pool.toml'\nwhen.features = 'root'";
    for (manifest, flags, why) in [
        ("", "--builder qemu", "has no kernel to boot"),
        ("", "--builder azure", "has no kernel to boot"),
        (
            "[[set]]\nwhen.os = 'debian'\nkernel_arguments = ['quiet']",
            "",
            "its host's kernel",
        ),
        ("targets = ['azurelinux-3-gen2-root']", "", "cannot exist"),
        (
            "targets = ['debian-13-gen2-kubeadm-root']",
            "",
            "cannot exist",
        ),
        (
            &format!("{for_root}machine.health = ''"),
            "",
            "without `machine.health`",
        ),
        (
            &format!("{for_root}machine.keep = ['etc/id']"),
            "",
            "not an absolute path",
        ),
        (own_data, "", "nothing that reads custom data"),
        ("[[set]]\noutputs = ['oci']", "", "only a `container`"),
    ] {
        let project = Project::extending(manifest).file("pool.toml", CONFIG);
        project
            .vhd(&format!("build {ROOT} --image-version {VERSION} {flags}"))
            .exits(2, &[why]);
    }
}

#[test]
fn a_wrong_root_or_config_is_named_before_the_host_is_touched() {
    let project = Project::empty()
        .file("pool.toml", CONFIG)
        .file("alone.toml", "format = 1\nbase.kubernetes_version = '1.34'")
        .file("ca.pem", CA);
    let later = LABEL.replace("\"format\": 1", "\"format\": 2");
    for (folder, image) in [
        ("a root", Image::root(Vec::new(), NATIVE, LABEL)),
        ("foreign", Image::root(Vec::new(), "riscv64", LABEL)),
        ("later", Image::root(Vec::new(), NATIVE, &later)),
        ("plain", Image::new("app", &["amd64", "arm64"])),
        ("changed", Image::root(Vec::new(), NATIVE, LABEL)),
    ] {
        image.write_layout(&project.path(folder));
        if folder == "changed" {
            project.write(
                &format!("changed/blobs/sha256/{}", &image.digest()[7..]),
                "{}",
            );
        }
    }
    let url = format!("'oci-layout://{}", project.path("a root").display());
    for (arguments, code, why) in [
        (
            "'a root' pool.toml",
            2,
            "has no Kubernetes 1.33; it has: 1.34.3",
        ),
        (&format!("{url}' pool.toml"), 2, "has no Kubernetes 1.33"),
        (&format!("{url}:v2' pool.toml"), 2, "has no image `v2`"),
        ("'a root' alone.toml", 2, "names no cluster"),
        ("foreign pool.toml", 2, "is for riscv64"),
        ("later pool.toml", 2, "by a later release"),
        ("plain pool.toml", 2, "is not a root that `vhd` built"),
        ("changed pool.toml", 1, "has changed since it was written"),
        ("out/nothing:1 pool.toml", 2, "there is no root at"),
    ] {
        for command in ["start", "upgrade"] {
            project
                .vhd(&format!("machine {command} {arguments}"))
                .exits(code, &[why]);
        }
    }
}

#[test]
fn a_root_gets_no_custom_data() {
    let distro = format!("serve.distros.root = {{ target = '{ROOT}', gallery = 'Ours' }}");
    let project = Project::extending(&distro)
        .file("ca.pem", CA)
        .file("pool.toml", CONFIG.replace("1.33", "1.34"));
    let project = project.env("BOOTSTRAP_TOKEN", "abcdef.0123456789abcdef");
    for line in [
        &format!("node {ROOT} pool.toml --out pool"),
        "serve --addr 127.0.0.1:0 --from out",
    ] {
        project.vhd(line).exits(2, &["`vhd machine start`"]);
    }
}
