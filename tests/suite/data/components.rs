//! The resolver against what AgentBaker published.

use crate::support::{Project, column, data, read_json};
use serde_json::Value;
use std::collections::BTreeSet;

fn resolved(target: &str, file: &str) -> Value {
    let file = data(&format!("agentbaker/released/{file}-components.json"));
    Project::empty().json(&format!("components {target} --file '{}'", file.display()))
}

#[test]
#[ignore = "needs VHD_TEST_DATA"]
fn images_equal_each_published_bom() {
    for (bom, target, file, count) in [
        ("2404gen2containerd", "ubuntu-24.04-gen2", "linux", 69),
        (
            "2204gen2arm64containerd",
            "ubuntu-22.04-gen2-arm64",
            "linux",
            68,
        ),
        ("V3gen2", "azurelinux-3-gen2", "linux", 68),
        ("aclgen2TL", "acl-gen2-tl", "linux", 68),
        (
            "windows-2022-containerd-gen2",
            "windows-2022-gen2",
            "windows",
            37,
        ),
    ] {
        let bom = read_json(data(&format!("agentbaker/released/{bom}.image-bom.json")));
        let entries = bom["imageBom"].as_array().unwrap().iter();
        let tags = entries.flat_map(|entry| entry["repoTags"].as_array().unwrap());
        let tags = tags.map(|tag| tag.as_str().unwrap());
        let published: BTreeSet<_> = tags.filter(|tag| !tag.ends_with(":static")).collect();
        let found = resolved(target, file);
        let images = column(&found["images"], "reference");
        assert_eq!(images.len(), count, "{target}");
        assert_eq!(BTreeSet::from_iter(images), published, "{target}");
    }
}

#[test]
#[ignore = "needs VHD_TEST_DATA"]
fn package_versions_agree_with_the_release_notes() {
    let notes = fs_err::read_to_string(data(
        "agentbaker/released/2404gen2containerd.release-notes.txt",
    ))
    .unwrap();
    let lines = notes
        .lines()
        .filter_map(|line| line.strip_prefix("  - ")?.split_once(" version "));
    let published: Vec<_> = lines.collect();
    let packages = &resolved("ubuntu-24.04-gen2", "linux")["packages"];
    let found = column(packages, "name")
        .into_iter()
        .zip(column(packages, "version"));
    let as_noted = found.filter_map(|(name, version)| match name {
        "kubernetes-cri-tools" | "walinuxagent" => None,
        "cni-plugins" => Some(("CNI plugin", version)),
        "azure-cni" => Some(("Azure CNI", version)),
        "inspektor-gadget" => Some(("ig", version)),
        name => Some((name.trim_end_matches("-pmc"), version)),
    });
    assert_eq!(published.len(), 54);
    assert_eq!(as_noted.collect::<Vec<_>>(), published);
}

#[test]
#[ignore = "needs VHD_TEST_DATA"]
fn every_target_has_a_place_for_all_of_agentbakers_file() {
    let file = fs_err::read(data("agentbaker/components.json")).unwrap();
    let project = Project::extending("").file("parts/common/components.json", file);
    for target in column(&project.json("matrix"), "name") {
        project
            .vhd(&format!("plan {target}"))
            .exits(0, &["`containerImagePrefetch` has no effect"]);
    }
}
