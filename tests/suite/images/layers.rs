//! The layer cache, in real builds.

use crate::support::images::{TARGET, assert_same_files, node_image};
use crate::support::{Project, VERSION, column, read_json};
use serde_json::Value;

const STAGED: &str = "
stages = [{ name = 'slow', layer = true }, { name = 'flaky', layer = true }, { name = 'last' }]
[[step]]
name = 'slow'
stage = 'slow'
run = 'cat /proc/sys/kernel/random/uuid >/made; echo vhd-warning from below'
[[step]]
name = 'report'
stage = 'slow'
download = { from = '/made', to = 'made.txt' }
[[step]]
name = 'flaky'
stage = 'flaky'
script = 'flaky.sh'
";

fn cached_steps(record: &Value) -> Vec<&str> {
    let steps = record["steps"].as_array().unwrap().iter();
    steps
        .filter(|step| step["cached"] == true)
        .map(|step| step["name"].as_str().unwrap())
        .collect()
}

fn reasons(project: &Project) -> Vec<Value> {
    let plan = project.json(&format!("plan {TARGET} --builder nspawn"));
    plan["layers"].as_array().unwrap()[1..]
        .iter()
        .map(|layer| layer["reason"].clone())
        .collect()
}

#[test]
#[ignore = "builds an image"]
fn a_failed_build_resumes_at_the_failed_stage() {
    let project = Project::bare(STAGED).file("flaky.sh", "false");
    project
        .build("--builder nspawn")
        .exits(1, &["step `flaky` failed"]);
    project.write("flaky.sh", "true");
    project.build("--builder nspawn").succeeds();
    let record = project.record();
    assert_eq!(cached_steps(&record), ["slow", "report"]);
    assert_eq!(record["warnings"][0], "from below");
    assert_eq!(
        std::fs::read_to_string(project.output("made.txt")).unwrap(),
        project.disk().text("/made")
    );

    assert_eq!(reasons(&project), [Value::Null, Value::Null]);
    project.write("flaky.sh", "true # edited");
    assert_eq!(
        reasons(&project),
        [Value::Null, "changed: step flaky".into()]
    );

    let kinds = |usage: Value| column(&usage["entries"], "kind").join(" ");
    assert_eq!(kinds(project.json("cache")).matches("layer").count(), 2);
    assert_eq!(kinds(project.json("cache prune --max-size 0")), "");
}

#[test]
#[ignore = "builds an image"]
fn slow_two_processes_make_a_layer_once_and_it_expires() {
    let project =
        Project::bare(&STAGED.replace("'flaky', layer = true", "'flaky'")).file("flaky.sh", "true");
    std::thread::scope(|scope| {
        for out in ["one", "two"] {
            let project = &project;
            scope.spawn(move || {
                project
                    .build(&format!("--builder nspawn --out {out}"))
                    .succeeds()
            });
        }
    });
    let made = |out| project.read(&format!("{out}/{TARGET}/{VERSION}/made.txt"));
    assert_eq!(made("one"), made("two"));

    let key = project.json(&format!("plan {TARGET} --builder nspawn"))["layers"][1]["key"].clone();
    let description = format!(".cache/layers/{}/layer.json", key.as_str().unwrap());
    let mut layer = read_json(project.path(&description));
    let time = |name: &str| {
        layer[name]
            .as_str()
            .unwrap()
            .parse::<chrono::DateTime<chrono::Utc>>()
            .unwrap()
    };
    assert!(time("expires_at") - time("made_at") <= chrono::TimeDelta::hours(24));
    layer["expires_at"] = layer["made_at"].clone();
    project.write(&description, layer.to_string());
    project
        .build("--builder nspawn")
        .exits(0, &["building the slow layer (it has expired)"]);
    assert_ne!(made("out"), made("one"));
}

#[test]
#[ignore = "builds an image"]
fn slow_under_qemu_cloud_init_does_not_run_on_a_layer_that_asks_for_it() {
    let ask = "echo 'datasource_list: [NoCloud, None]' >/etc/cloud/cloud.cfg.d/99-one.cfg";
    let manifest = "stages = [{ name = 'ask', layer = true }, { name = 'last' }]\n\
        [[step]]\nname = 'ask'\nstage = 'ask'\nscript = 'ask.sh'\n\
        [[step]]\nname = 'settle'\nrun = 'systemctl is-system-running --wait'";
    let project = Project::bare(manifest).file("ask.sh", ask);
    project.build("--builder qemu").succeeds();
    let disk = project.disk();
    assert!(!disk.has("/var/log/cloud-init.log"));
    assert!(!disk.has("/usr/lib/systemd/system-generators/vhd-login"));
}

#[test]
#[ignore = "builds an image"]
fn a_cached_image_equals_a_clean_one() {
    node_image();
    let (cached, clean) = (Project::empty().cached(), Project::empty().cached());
    cached.build("--builder nspawn").succeeds();
    clean.build("--builder nspawn --no-cache").succeeds();
    assert!(cached_steps(&cached.record()).contains(&"components"));
    assert_eq!(cached_steps(&clean.record()), [""; 0]);
    for name in ["image-version", "image-bom.json"] {
        assert_eq!(
            cached.record()["outputs"][name],
            clean.record()["outputs"][name]
        );
    }
    let name = format!("{TARGET}.vhd");
    assert_same_files(&cached.output(&name), &clean.output(&name));
}
