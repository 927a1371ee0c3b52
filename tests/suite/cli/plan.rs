//! The file map, the order of steps and settings, as `vhd plan` shows them.

use crate::support::{Project, column};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

fn plan(project: &Project) -> Value {
    project.json("plan debian-12-gen2 --builder azure")
}

fn file<'a>(plan: &'a Value, to: &str) -> Option<&'a Value> {
    plan["files"]
        .as_array()
        .unwrap()
        .iter()
        .find(|file| file["to"] == to)
}

fn step(name: &str, more: &str) -> String {
    format!("[[step]]\nname = '{name}'\nrun = 'true'\n{more}\n")
}

#[test]
fn files_folders_and_globs_are_mapped_with_their_modes() {
    let project = Project::extending(
        "file = [
          { from = 'my parts/a.sh', to = '/opt/renamed' },
          { from = 'my parts/b.conf', to = '/etc/into/', mode = '0600' },
          { from = 'my parts/', to = '/opt/all' },
          { from = 'my parts/*.conf', to = '/opt/some' },
        ]",
    )
    .file("my parts/a.sh", "#!/bin/sh\n")
    .file("my parts/b.conf", "")
    .file("my parts/deep/c.conf", "");
    let plan = plan(&project);
    let mode = |to| file(&plan, to).map(|file| file["mode"].as_str().unwrap());
    assert_eq!(mode("/opt/renamed"), Some("0755"));
    assert_eq!(mode("/etc/into/b.conf"), Some("0600"));
    assert_eq!(mode("/opt/all/deep/c.conf"), Some("0644"));
    assert_eq!(mode("/opt/some/b.conf"), Some("0644"));
    assert_eq!(mode("/opt/some/deep/c.conf"), None);
}

#[test]
fn a_bad_file_map_is_refused() {
    for (entries, phrase) in [
        (
            "{ from = 'parts/a', to = '/x' }, { from = 'parts/b', to = '//x' }",
            "`/x` has two sources",
        ),
        (
            "{ from = 'parts/a', to = '/x' }, { from = 'parts/b', to = '/x/y' }",
            "as a file and as a folder",
        ),
        ("{ from = 'parts/A', to = '/x' }", "did you mean `parts/a`?"),
        ("{ from = 'parts/*.none', to = '/x' }", "matches no file"),
        ("{ from = 'parts/a', to = 'x' }", "not the absolute path"),
        (
            "{ from = 'parts/a', to = '/x', stage = 'nod' }",
            "did you mean `node`?",
        ),
    ] {
        let project = Project::extending(&format!("file = [{entries}]"))
            .file("parts/a", "")
            .file("parts/b", "");
        project
            .vhd("plan debian-12-gen2")
            .exits(2, &[phrase, "vhdbuilder/vhd.toml:3"]);
    }
}

#[test]
fn a_workspace_replaces_and_removes_the_files_of_builtin() {
    let builtin = plan(&Project::empty());
    let (replaced, removed) = (
        "/etc/systemd/system/kubelet.service",
        "/etc/sysctl.d/60-kubernetes.conf",
    );
    assert!(file(&builtin, removed).is_some());
    let manifest =
        format!("[[file]]\nfrom = 'mine'\nto = '{replaced}'\n[[remove]]\nfiles = ['{removed}']");
    let own = plan(&Project::extending(&manifest).file("mine", ""));
    assert_eq!(file(&own, replaced).unwrap()["from"], "mine");
    assert_eq!(
        file(&own, replaced).unwrap()["stage"],
        file(&builtin, replaced).unwrap()["stage"]
    );
    assert_eq!(file(&own, removed), None);
}

#[test]
fn removing_what_is_already_gone_only_warns() {
    let project =
        Project::extending("[[remove]]\nfiles = ['/gone']\nsteps = ['gone']\ntargets = ['gone-*']");
    project.vhd("matrix").exits(
        0,
        &[
            "file to remove `/gone`",
            "step to remove `gone`",
            "target to remove `gone-*`",
        ],
    );
}

#[test]
fn removing_an_entry_of_the_workspace_itself_says_that_it_stays() {
    let manifest = "file = [{ from = 'a', to = '/a', when.family = 'linux' }]\n\
                    step = [{ name = 'mine', run = 'true' }]\n\
                    [[remove]]\nfiles = ['/a']\nsteps = ['mine']";
    let project = Project::extending(manifest).file("a", "");
    project
        .vhd("matrix")
        .exits(0, &["`/a` stays", "`mine` stays"]);
}

#[test]
fn steps_go_where_they_say_and_none_trails_the_checks_by_default() {
    let manifest = [
        step("second", "after = 'first'"),
        step("first", "before = 'cleanup'"),
        step("late", "stage = 'finish'"),
        step("early", ""),
        step("elsewhere", "when = { os = 'acl' }"),
        step("beside", "after = 'elsewhere'"),
    ];
    let plan = plan(&Project::extending(&manifest.concat()));
    let names = column(&plan["steps"], "name");
    let from_early = &names[names.iter().position(|name| *name == "early").unwrap()..];
    assert_eq!(
        from_early[..6],
        ["early", "beside", "first", "second", "late", "cleanup"]
    );
    assert_eq!(names.last(), Some(&"verify"));
}

#[test]
fn a_step_with_a_name_of_builtin_takes_its_place() {
    let (builtin, own) = (
        plan(&Project::empty()),
        plan(&Project::extending(&step("cleanup", ""))),
    );
    assert_eq!(
        column(&own["steps"], "name"),
        column(&builtin["steps"], "name")
    );
    let cleanup = own["steps"]
        .as_array()
        .unwrap()
        .iter()
        .find(|step| step["name"] == "cleanup")
        .unwrap();
    assert_eq!(
        (&cleanup["script"], &cleanup["generalizes"]),
        (&Value::Null, &Value::Bool(true))
    );
}

#[test]
fn bad_steps_are_refused() {
    for (manifest, phrase) in [
        (step("a", "before = 'clenup'"), "did you mean `cleanup`?"),
        (
            step("a", "before = 'b'") + &step("b", "before = 'a'"),
            "form a circle",
        ),
        (step("a", "") + &step("a", ""), "two steps named `a`"),
        (step("a", "reboot = true"), "exactly one of"),
        (
            step("a", "before = 'cleanup'\nstage = 'os'"),
            "remove its `stage`",
        ),
        (
            step("a", "secrets = ['KEY']") + &step("b", "pass_env = ['KEY']"),
            "`KEY` is a secret",
        ),
        (
            step("a", &format!("env.BIG = '{}'", "x".repeat(200_000))),
            "`BIG` is too long",
        ),
        (
            "[[step]]\nname = 'a'\nreboot = true\nafter = 'cleanup'".to_owned(),
            "remote access",
        ),
        (
            "[[step]]\nname = 'a'\ndownload = { from = '/a', to = 'build.json' }".to_owned(),
            "is taken",
        ),
        (
            "[[step]]\nname = 'a'\nscript = 'none.sh'".to_owned(),
            "`none.sh` matches no file",
        ),
    ] {
        Project::extending(&manifest)
            .vhd("plan debian-12-gen2")
            .exits(2, &[phrase, "vhdbuilder/vhd.toml:"]);
    }
}

#[test]
fn the_users_setting_wins_and_the_plan_says_where_each_was_made() {
    let project = Project::extending("[[set]]\nwhen = { os = 'debian' }\nbase.version = '1.2.3'");
    let plan = plan(&project);
    assert_eq!(plan["settings"]["base"]["version"], "1.2.3");
    assert_eq!(
        plan["origins"]["base.version"],
        serde_json::json!({ "file": "vhdbuilder/vhd.toml", "line": 5 })
    );
    assert_eq!(
        plan["origins"]["base.offer"]["file"],
        "builtin:vhdbuilder/vhd.toml"
    );
    assert!(
        project
            .vhd("plan debian-12-gen2")
            .succeeds()
            .stdout
            .contains("vhdbuilder/vhd.toml:5")
    );
}

#[test]
fn a_plan_holds_the_names_of_secrets_and_never_their_values() {
    let project = Project::extending(&step("a", "secrets = ['KEY']"));
    let without = plan(&project);
    assert_eq!(plan(&project.env("KEY", "hunter22")), without);
    assert!(without.to_string().contains(r#""secrets":["KEY"]"#));
}

#[test]
fn a_generated_file_need_not_exist_and_its_inputs_count() {
    let manifest =
        "[[file]]\nfrom = 'bin/x'\nto = '/x'\ngenerate = { command = ['false'], inputs = ['src'] }";
    let with_source = |text| plan(&Project::extending(manifest).file("src/main.go", text));
    assert_eq!(
        file(&with_source("a"), "/x").unwrap()["sha256"],
        Value::Null
    );
    assert_ne!(
        with_source("a")["fingerprint"],
        with_source("b")["fingerprint"]
    );
}

#[test]
fn pairs_that_cannot_work_are_refused() {
    Project::empty()
        .vhd("plan windows-2022-gen2 --builder qemu")
        .exits(2, &["only on Azure"]);
    let project = Project::extending(&step("modules", "needs_kernel = true"));
    project
        .vhd("plan debian-12-gen2 --builder nspawn")
        .exits(2, &["`modules` needs the image's own kernel"]);
    assert_eq!(project.json("plan debian-12-gen2")["builder"], "qemu");
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_condition_selects_what_it_says_and_not_selects_the_rest(
        systems in prop::sample::subsequence(vec!["ubuntu", "acl", "azurelinux", "windows"], 1..4),
        features in prop::sample::subsequence(vec!["fips", "tl"], 1..=2),
        generation in 1..=2,
    ) {
        let condition = format!("{{ os = {systems:?}, features = {features:?}, generation = {generation} }}");
        let manifest = format!(
            "set = [{{ when = {condition}, disk_gb = 101 }}, {{ when.not = {condition}, disk_gb = 102 }}]"
        );
        for row in Project::extending(&manifest).json("matrix").as_array().unwrap() {
            let name = row["name"].as_str().unwrap();
            let holds = systems.iter().any(|os| name.starts_with(os))
                && features.iter().all(|feature| name.contains(&format!("-{feature}")))
                && name.contains(&format!("-gen{generation}"));
            prop_assert_eq!(&row["disk_gb"], if holds { 101 } else { 102 }, "{}", name);
        }
    }
}
