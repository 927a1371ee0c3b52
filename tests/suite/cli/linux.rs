//! Which steps each Linux target gets.

use crate::support::{Project, VERSION, column};

fn steps(target: &str) -> Vec<String> {
    let plan = Project::empty().json(&format!("plan {target}"));
    let names = column(&plan["steps"], "name");
    names.into_iter().map(str::to_owned).collect()
}

#[test]
fn every_linux_target_is_hardened_and_ends_generalised() {
    let matrix = Project::empty().json("matrix --family linux");
    let targets = column(&matrix, "name");
    assert_eq!(targets.len(), 37);
    for target in targets {
        let steps = steps(target);
        let has = |name: &str| steps.iter().any(|step| step == name);
        let is_fips = target.contains("fips");
        let needs_pro = target.starts_with("ubuntu") && (is_fips || target.contains("20.04"));
        assert!(has("harden"), "{target}");
        assert!(
            has("cleanup") && steps.ends_with(&["verify".into()]),
            "{target}"
        );
        assert_eq!(has("fips"), is_fips, "{target}");
        assert_eq!(has("trident"), target.starts_with("acl"), "{target}");
        assert_eq!(has("pro-attach"), needs_pro, "{target}");
        assert_eq!(has("pro-inert"), needs_pro, "{target}");
        assert_eq!(
            has("kernel"),
            target.starts_with("ubuntu") && !needs_pro,
            "{target}"
        );
    }
}

#[test]
fn each_step_that_waits_for_a_server_or_a_daemon_has_a_deadline() {
    let waiting = [
        "repositories",
        "pro-attach",
        "os-packages",
        "kernel",
        "fips",
        "components",
        "cleanup",
    ];
    for target in [
        "debian-12-gen2",
        "ubuntu-22.04-gen2-fips",
        "ubuntu-24.04-gen2",
        "ubuntu-24.04-gen2-cvm",
        "azurelinux-3-gen2-fips",
        "windows-2022-gen2",
    ] {
        let plan = Project::empty().json(&format!("plan {target}"));
        for step in plan["steps"].as_array().unwrap() {
            let name = step["name"].as_str().unwrap();
            let waits = waiting.contains(&name);
            assert!(
                !waits || step["timeout_minutes"].is_u64(),
                "{target}: {name}"
            );
        }
    }
}

#[test]
fn a_missing_pro_token_fails_before_anything_starts() {
    Project::empty()
        .env("UA_TOKEN", "")
        .env("PATH", "")
        .vhd(&format!(
            "build ubuntu-22.04-gen2-fips --builder azure --image-version {VERSION}"
        ))
        .exits(2, &["UA_TOKEN"]);
}

#[test]
fn ubuntu_needs_its_own_kernel() {
    Project::empty()
        .vhd(&format!(
            "build ubuntu-24.04-gen2 --builder nspawn --image-version {VERSION}"
        ))
        .exits(2, &["os-packages", "kernel"]);
}
