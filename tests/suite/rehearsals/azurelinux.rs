use super::{Rehearsal, check, without_own_kernel};
use crate::support::lookalike::Lookalike;
use crate::support::moving_on::{Story, declarations};
use crate::support::vendor::Vendor;

/// The look-alike's base has Debian 12's kernel, and its repository Debian 13's.
fn runs_the_updated_kernel() -> String {
    check("kernel", "[[ $(uname -r) == 6.12.* ]]")
}

fn assert_node_packages(rehearsal: &Rehearsal) {
    let wanted = ["containerd2", "runc", "conntrack-tools", "WALinuxAgent"];
    rehearsal.assert_packages(&wanted, &["kubelet", "gpg-pubkey"]);
    assert!(rehearsal.packages()["containerd2"].starts_with("pkg:rpm/azurelinux/containerd2@2."));
}

#[test]
#[ignore = "needs root, Packer, QEMU and a control plane"]
fn the_plain_recipe_installs_signed_packages_and_passes_its_checks() {
    assert_node_packages(&Rehearsal::in_a_container("azurelinux-3-gen2", ""));
}

#[test]
#[ignore = "needs root, Packer, QEMU and a control plane"]
fn slow_its_node_forwards_traffic() {
    let forwards = "iptables -S FORWARD | grep -x -- '-P FORWARD ACCEPT'";
    Rehearsal::in_a_container("azurelinux-3-gen2", &check("forwards", forwards)).node();
}

#[test]
#[ignore = "needs root, Packer, QEMU and a control plane"]
fn slow_the_run_on_real_bases_makes_a_node() {
    assert_node_packages(&Rehearsal::as_a_real_base("azurelinux-3-gen2"));
}

#[test]
#[ignore = "needs root, Packer, QEMU and a control plane"]
fn slow_fips_mode_outlasts_the_initramfs_checking_the_kernel() {
    let argument = check("argument", "grep -w audit=1 /proc/cmdline")
        + "[[set]]\nkernel_arguments = ['audit=1']";
    let manifest = runs_the_updated_kernel() + &argument;
    Rehearsal::under_qemu("azurelinux-3-gen2-fips", &manifest)
        .node()
        .assert_packages(&["dracut-fips"], &[]);
}

#[test]
#[ignore = "needs root, Packer, QEMU and a control plane"]
fn slow_a_confidential_vm_boots_its_updated_kernel_image() {
    Rehearsal::under_qemu("azurelinux-3-gen2-cvm", &runs_the_updated_kernel())
        .node()
        .assert_packages(&["kernel-uki"], &[]);
}

#[test]
#[ignore = "needs root, Packer, QEMU and a control plane"]
fn slow_kubeadm_joins() {
    Rehearsal::in_a_container("azurelinux-3-gen2-kubeadm", "")
        .node()
        .assert_packages(&["audit", "containerd2"], &["kubernetes-cri-tools"]);
}

#[test]
#[ignore = "needs root and Packer"]
fn slow_an_earlier_build_the_lock_and_a_kept_folder_outlast_upstream() {
    let (target, vendor) = ("azurelinux-3-gen2", Vendor::with_later_versions());
    let lookalike = Lookalike::of(target);
    let project = lookalike.project(&(without_own_kernel(target) + &declarations(&vendor, "rpm")));
    vendor.give_keys(&project);
    project.vhd(&format!("lock {target}")).succeeds();
    let story = Story {
        project: &project,
        vendor: &vendor,
        target,
    };
    story.tell_whole();
}
