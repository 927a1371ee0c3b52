use crate::support::azure::interrupt;
use crate::support::{Project, column};

const TEST: &str = "test out/debian-12-gen2";
const PUBLISH: &str = "publish out/debian-12-gen2";

fn built(manifest: &str, target: &str) -> Project {
    let project = Project::extending(manifest).on_azure();
    project.build_candidate(target);
    project
}

#[test]
#[ignore = "needs jq"]
fn only_a_candidate_whose_last_test_passed_is_published() {
    let project = built(
        "[[check]]\nname = \"scanner\"\nrun = \"true\"",
        "debian-12-gen2",
    );
    project.vhd(PUBLISH).exits(1, &["has not been tested"]);
    let passed = project.json(TEST);
    for name in ["boot", "files", "stamps", "scanner", "finished"] {
        assert!(column(&passed["checks"], "name").contains(&name), "{name}");
    }
    assert!(project.az_calls("vm create")[0].contains("--nsg-rule NONE"));

    project.put_on_azure("failing-check", "scanner");
    project.vhd(TEST).exits(1, &["failed: scanner"]);
    project.vhd(PUBLISH).exits(1, &["failed its test"]);

    project.put_on_azure("failing-check", "");
    project.vhd(TEST).succeeds();
    project.vhd(PUBLISH).succeeds();
    assert_eq!(project.groups(), ["images"]);
}

#[test]
#[ignore = "needs jq"]
fn however_a_test_ends_its_group_is_deleted() {
    let project = built("", "debian-12-gen2");
    project.spoil("vm run-command invoke", &["hang"]);
    let test = project.start_until_hanging(TEST);
    assert_eq!(project.groups().len(), 2);
    assert_eq!(interrupt(test), Some(1));
    assert!(project.az_calls("tag update").is_empty());

    project.spoil(
        "vm create",
        &["(OSProvisioningTimedOut) It did not finish in time."],
    );
    project.vhd(TEST).exits(1, &["failed: boot"]);
    project.put_on_azure("silent-guest", "");
    project.vhd(TEST).exits(1, &["failed: finished"]);
    assert_eq!(project.az_calls("group create --subscription").len(), 3);
    assert_eq!(project.groups(), ["images"]);

    project
        .vhd(&format!("{TEST} --join"))
        .exits(2, &["only a local image"]);
    fs_err::remove_dir_all(project.azure("galleries")).unwrap();
    project.vhd(TEST).exits(1, &["is gone"]);
}

#[test]
#[ignore = "needs jq"]
fn a_confidential_image_boots_specialized_in_the_given_network() {
    let network = "[[set]]\nazure = { vnet = \"net\", vnet_group = \"nets\", subnet = \"packer\" }";
    let project = built(network, "azurelinux-3-gen2-cvm");
    project.vhd("test out/azurelinux-3-gen2-cvm").succeeds();
    let create = &project.az_calls("vm create")[0];
    for phrase in [
        "--size Standard_DC8ads_v5",
        "--security-type ConfidentialVM",
        "--specialized",
        "/virtualNetworks/net/subnets/packer --public-ip-address  --nsg  ",
    ] {
        assert!(create.contains(phrase), "{create}");
    }
    assert!(!create.contains("--admin-username"));
}

#[test]
#[ignore = "needs jq"]
fn windows_gets_powershell_and_a_password_by_file() {
    let project = built("", "windows-2025-gen2-tl");
    project.vhd("test out/windows-2025-gen2-tl").succeeds();
    let create = &project.az_calls("vm create")[0];
    assert!(
        create.contains("--admin-password @") && create.contains("--security-type TrustedLaunch")
    );
    assert!(project.az_calls("vm run-command")[0].contains("RunPowerShellScript"));
}
