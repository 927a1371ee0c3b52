use super::{Rehearsal, check};
use crate::images::root::FLEX_PACKAGES;
use crate::support::{VERSION, lookalike::Lookalike};

/// The look-alike's base has Debian 13's kernel, and its archive Debian 12's.
fn runs_the_older_kernel() -> String {
    check("kernel", "[[ $(uname -r) == 6.1.* ]]")
}

fn kernel_packages(rehearsal: &Rehearsal) -> Vec<String> {
    let names = rehearsal.packages().into_keys();
    Vec::from_iter(names.filter(|name| name.starts_with("linux-") && name.contains("azure")))
}

fn assert_long_term_kernel(rehearsal: &Rehearsal) {
    assert_eq!(
        kernel_packages(rehearsal),
        [
            "linux-cloud-tools-6.1.0-1000-azure",
            "linux-cloud-tools-azure-lts-24.04",
            "linux-headers-6.1.0-1000-azure",
            "linux-headers-azure-lts-24.04",
            "linux-image-6.1.0-1000-azure",
            "linux-image-azure-lts-24.04",
            "linux-modules-6.1.0-1000-azure",
            "linux-modules-extra-6.1.0-1000-azure",
            "linux-modules-extra-azure-lts-24.04",
            "linux-tools-6.1.0-1000-azure",
            "linux-tools-azure-lts-24.04",
        ]
    );
    let wanted = ["moby-containerd", "moby-runc", "nfs-common", "walinuxagent"];
    rehearsal.assert_packages(&wanted, &["apport", "snapd", "kubelet"]);
    assert!(rehearsal.packages()["ubuntu-pro-client"].contains("ubuntu/ubuntu-pro-client@2?"));
}

#[test]
#[ignore = "needs root, Packer, QEMU and a control plane"]
fn the_plain_recipe_changes_to_the_long_term_kernel() {
    let rehearsal = Rehearsal::in_a_container("ubuntu-24.04-gen2", "");
    assert_long_term_kernel(&rehearsal);
}

#[test]
#[ignore = "needs root, Packer and umoci"]
fn slow_a_manifest_line_makes_a_root_of_the_cloud_image() {
    let target = "ubuntu-24.04-gen2-root";
    let lookalike = Lookalike::of("ubuntu-24.04-gen2");
    let project = lookalike.project(&format!("targets = ['{target}']"));
    project
        .vhd(&format!(
            "build {target} --image-version {VERSION} --no-cache"
        ))
        .succeeds();
    project.vhd(&format!("test out/{target}")).succeeds();
    let rehearsal = Rehearsal { project, target };
    rehearsal.assert_packages(
        &FLEX_PACKAGES,
        &["cloud-init", "walinuxagent", "grub-common", "snapd"],
    );
    rehearsal.assert_packages(&["moby-containerd"], &[]);
}

#[test]
#[ignore = "needs root, Packer, QEMU and a control plane"]
fn slow_the_run_on_real_bases_makes_a_node() {
    let rehearsal = Rehearsal::as_a_real_base("ubuntu-24.04-gen2");
    assert_long_term_kernel(&rehearsal);
    let base = rehearsal.record("build.json")["base"].to_string();
    assert!(base.contains("https://cloud-images.ubuntu.com/"), "{base}");
}

#[test]
#[ignore = "needs root, Packer, QEMU and a control plane"]
fn slow_the_recipe_works_with_uutils_and_sudo_rs() {
    let programs = "install --version | grep uutils\nsudo --version 2>&1 | grep sudo-rs";
    let checks = runs_the_older_kernel() + &check("programs", programs);
    Rehearsal::in_a_container("ubuntu-26.04-gen2-minimal", &checks)
        .node()
        .assert_packages(&["linux-image-azure-lts-26.04"], &[]);
}

#[test]
#[ignore = "needs root, Packer, QEMU and a control plane"]
fn slow_fips_leaves_one_kernel_and_nothing_of_the_subscription() {
    let inert = "if grep -rl -e look-alike-..*-token -e esm.ubuntu.com /etc /var/lib/ubuntu-advantage; then exit 1; fi\n\
                 [[ $(systemctl is-enabled ua-timer.timer) == masked ]]";
    let checks = runs_the_older_kernel() + &check("pro", inert);
    Rehearsal::under_qemu("ubuntu-22.04-gen2-fips", &checks)
        .node()
        .assert_packages(
            &["ubuntu-azure-fips", "linux-image-6.1.0-1000-azure-fips"],
            &["linux-image-azure", "linux-image-6.12.0-1000-azure"],
        );
}

#[test]
#[ignore = "needs root, Packer, QEMU and a control plane"]
fn slow_a_confidential_vm_gets_the_headers_and_modules_of_the_kernel_that_it_runs() {
    let rehearsal = Rehearsal::under_qemu("ubuntu-24.04-gen2-cvm", &runs_the_older_kernel()).node();
    assert_eq!(
        kernel_packages(&rehearsal),
        [
            "linux-headers-6.1.0-1000-azure-fde",
            "linux-image-6.1.0-1000-azure-fde",
            "linux-image-azure-fde-lts-24.04",
            "linux-modules-6.1.0-1000-azure-fde",
            "linux-modules-extra-6.1.0-1000-azure-fde",
        ]
    );
    rehearsal.assert_packages(&["nullboot"], &[]);
    let warnings = rehearsal.record("build.json")["warnings"].to_string();
    assert!(warnings.contains("offers linux-cloud-tools"), "{warnings}");
}

#[test]
#[ignore = "needs root, Packer, QEMU and a control plane"]
fn slow_the_oldest_confidential_vm_keeps_its_kernel() {
    Rehearsal::under_qemu("ubuntu-20.04-gen2-cvm", "")
        .node()
        .assert_packages(&["linux-image-azure-fde", "nullboot"], &[]);
}

/// The plan is made to lack an image, as it would for a release of Kubernetes that is newer than builtin.
#[test]
#[ignore = "needs root, Packer, QEMU and a control plane"]
fn slow_kubeadm_joins_and_has_the_images_that_it_lists() {
    let rehearsal = Rehearsal::in_a_container(
        "ubuntu-24.04-gen2-kubeadm",
        "[[remove]]\ncomponents = ['etcd']",
    );
    let warnings = rehearsal.record("build.json")["warnings"].to_string();
    assert!(
        warnings.contains("kubeadm lists registry.k8s.io/etcd:3.6.5-0"),
        "{warnings}"
    );
    assert_eq!(
        rehearsal.record("image-bom.json")["imageBom"]
            .as_array()
            .unwrap()
            .len(),
        7
    );
    rehearsal.node();
}
