//! Which layers each kind of change invalidates, by the keys that `vhd plan` shows.

use crate::support::{Outcome, Project, column};
use serde_json::Value;
use std::process::Command;

const PLAN: &str = "plan debian-12-gen2 --builder nspawn --image-version 202601.05.0";
const WORKSPACE: &str = "
[[file]]
from = 'tool'
to = '/opt/tool'
mode = '0755'
[[step]]
name = 'mine'
script = 'mine.sh'
env.CHANNEL = 'stable'
";

fn project(manifest: &str) -> Project {
    Project::extending(manifest)
        .file("tool", "1")
        .file("mine.sh", "true")
        .env("VHD_LOCAL", "")
}

/// The layers of `changed` whose keys the unchanged workspace does not have.
fn rebuilt(changed: &Value) -> Vec<String> {
    let before = project(WORKSPACE).json(PLAN);
    assert_eq!(
        column(&before["layers"], "stage"),
        ["base", "os", "components", "custom"]
    );
    let layers = changed["layers"].as_array().unwrap().iter();
    let new = layers.filter(|layer| {
        !column(&before["layers"], "key").contains(&layer["key"].as_str().unwrap())
    });
    new.map(|layer| layer["stage"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn each_kind_of_input_rebuilds_its_layer_and_those_above() {
    let edited = |from, to| project(&WORKSPACE.replace(from, to));
    let extended = |more: &str| project(&format!("{WORKSPACE}{more}"));
    let all = ["base", "os", "components", "custom"];
    for (change, project, first_rebuilt) in [
        ("script", project(WORKSPACE).file("mine.sh", "false"), 3),
        ("file", project(WORKSPACE).file("tool", "2"), 3),
        ("mode", edited("0755", "0700"), 3),
        ("environment", edited("stable", "edge"), 3),
        (
            "passed variable",
            extended("pass_env = ['REGION']").env("REGION", "north"),
            3,
        ),
        (
            "component",
            extended("[[remove]]\ncomponents = ['runc']"),
            2,
        ),
        (
            "local component",
            project(WORKSPACE).env("VHD_LOCAL", "kubelet=tool"),
            2,
        ),
        ("shared environment", extended("[[set]]\nenv.A = 'b'"), 1),
        ("lifetime", extended("[[set]]\nlocal.layer_hours = 1"), 1),
        (
            "mirror",
            extended("[network]\nmirrors.'http://a.test' = 'http://b.test'"),
            1,
        ),
        (
            "base",
            extended("[[set]]\nlocal.bootstrap.suite = 'trixie'"),
            0,
        ),
        ("disk size", extended("[[set]]\ndisk_gb = 5"), 0),
        (
            "name",
            extended("[[set]]\nsku = 'my-{target}'\ndefinition = 'my-{target}'"),
            4,
        ),
    ] {
        assert_eq!(
            rebuilt(&project.json(PLAN)),
            all[first_rebuilt..],
            "{change}"
        );
    }
}

#[test]
fn a_new_version_rebuilds_only_a_step_that_names_it() {
    let later = PLAN.replace("05.0", "05.1");
    assert_eq!(rebuilt(&project(WORKSPACE).json(&later)), [""; 0]);
    let stamping = project(WORKSPACE).file("mine.sh", "echo $IMAGE_VERSION");
    assert_ne!(
        stamping.json(PLAN)["layers"][3],
        stamping.json(&later)["layers"][3]
    );
}

#[test]
fn another_vhd_rebuilds_every_layer() {
    let project = project(WORKSPACE);
    let mut binary = std::fs::read(env!("CARGO_BIN_EXE_vhd")).unwrap();
    let digest = env!("VHD_ENGINE_DIGEST");
    for start in memchr::memmem::find_iter(&binary.clone(), digest) {
        binary[start] = b'x';
    }
    project.write("patched", binary);
    // Installed by a child, since a file that any thread holds open for writing cannot be run.
    let script = format!("install patched other-vhd && ./other-vhd {PLAN} --format json");
    let mut other = Command::new("sh");
    other
        .args(["-c", &script])
        .current_dir(project.path(""))
        .env_remove("VHD_LOCAL");
    let plan = serde_json::from_str(&Outcome::of(&mut other).succeeds().stdout).unwrap();
    assert_eq!(rebuilt(&plan), ["os", "components", "custom"]);
}

#[test]
fn targets_that_differ_only_in_name_share_their_layers() {
    let project = project(&format!("targets = ['debian-12-gen2-tl']{WORKSPACE}"));
    assert_eq!(
        rebuilt(&project.json(&PLAN.replace("gen2", "gen2-tl"))),
        [""; 0]
    );
}

#[test]
fn no_layer_is_kept_from_a_secret_on() {
    let project = project(&format!(
        "{WORKSPACE}[[step]]\nname = 'key'\nrun = 'true'\nstage = 'components'\nsecrets = ['KEY']"
    ));
    assert_eq!(
        column(&project.json(PLAN)["layers"], "stage"),
        ["base", "os"]
    );
}
