use crate::support::{Project, column};

#[test]
fn builtin_is_used_where_there_is_no_workspace() {
    let matrix = Project::empty().json("matrix");
    assert_eq!(column(&matrix, "name").len(), 42);
}

#[test]
fn a_selector_is_a_name_a_sku_or_a_glob_in_any_case() {
    let matrix = Project::empty().json("matrix 2404GEN2containerd 'acl-*arm64*' Debian-12-gen2");
    assert_eq!(
        column(&matrix, "name"),
        [
            "ubuntu-24.04-gen2",
            "acl-gen2-arm64-tl",
            "acl-gen2-arm64-fips-tl",
            "debian-12-gen2"
        ]
    );
}

#[test]
fn an_unknown_target_names_the_nearest() {
    Project::empty()
        .vhd("plan ubuntu-24.4-gen2")
        .exits(2, &["did you mean `ubuntu-24.04-gen2`?"]);
}

#[test]
fn a_new_os_version_takes_one_line_and_its_components() {
    let path = "parts/common/components.json";
    let catalog = fs_err::read_to_string(crate::support::repository(path)).unwrap();
    let project = Project::extending("targets = ['ubuntu-28.04-gen2-tl']");
    let project = project.file(path, catalog.replace("r2604", "current"));
    let row = &project.json("matrix '*28.04*'")[0];
    assert_eq!(row["sku"], "2804gen2TLcontainerd");
    assert_eq!(row["base"]["offer"], "ubuntu-28_04-lts");
}

#[test]
fn impossible_targets_are_refused_at_their_line() {
    for (name, why) in [
        ("ubuntu-24.04-gen1-arm64", "arm64 needs generation 2"),
        ("ubuntu-24.04-gen1-tl", "`tl` needs { generation = 2 }"),
        (
            "ubuntu-24.04-gen2-tl-fips",
            "write `ubuntu-24.04-gen2-fips-tl`",
        ),
        ("ubunto-24.04-gen2", "did you mean `ubuntu`?"),
        ("ubuntu-24.04-gen2-fisp", "did you mean `fips`?"),
        ("ubuntu-24.04", "is not a target's name"),
    ] {
        let project = Project::extending(&format!("targets = ['{name}']"));
        project
            .vhd("matrix")
            .exits(2, &[why, "vhdbuilder/vhd.toml:3"]);
    }
}

#[test]
fn a_workspace_can_remove_all_targets_and_list_its_own() {
    let project = Project::extending("targets = ['debian-12-gen2']\n[[remove]]\ntargets = ['*']");
    assert_eq!(column(&project.json("matrix"), "name"), ["debian-12-gen2"]);
}
