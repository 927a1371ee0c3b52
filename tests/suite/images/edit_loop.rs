//! `--quick`, `--watch` and `vhd test --native`.

use crate::support::images::{TARGET, node_image};
use crate::support::{Project, column};

const STEP: &str = "[[step]]\nname = 'mark'\nscript = 'mark.sh'\n";

#[test]
#[ignore = "needs root and Packer"]
fn a_quick_build_is_marked_and_replaced_freely_and_never_released() {
    let project = Project::bare(STEP).file("mark.sh", "echo 1 >/mark");
    project.build("--quick").succeeds();
    let (record, disk) = (project.record(), format!("{TARGET}.vhd"));
    assert_eq!(
        (&record["quick"], &record["outputs"][&disk]["sha256"]),
        (&true.into(), &"".into())
    );
    assert!(!project.output("provenance.intoto.json").exists());
    project.build("--quick").exits(0, &["is up to date"]);
    project
        .vhd(&format!("publish out/{TARGET}"))
        .exits(2, &["without `--quick`"]);

    project
        .vhd(&format!("release notes out/{TARGET}"))
        .exits(2, &["without `--quick`"]);
    assert!(
        !project
            .vhd("release latest --from out")
            .stdout
            .contains(crate::support::VERSION)
    );

    project.write("mark.sh", "echo 2 >/mark");
    project.build("--quick").succeeds();
    assert_eq!(
        project
            .vhd(&format!("shell out/{TARGET} -- cat /mark"))
            .stdout,
        "2\n"
    );

    project.build("").succeeds();
    assert_eq!(project.record()["quick"], false);
    assert_eq!(
        project.record()["outputs"][&disk]["sha256"]
            .as_str()
            .unwrap()
            .len(),
        64
    );
    project.build("--quick").exits(0, &["is up to date"]);
    project.write("mark.sh", "echo 3 >/mark");
    project.build("--quick").exits(2, &["`--overwrite`"]);
}

#[test]
#[ignore = "needs root and Packer"]
fn slow_a_quick_build_keeps_its_checks_and_its_search_for_secrets() {
    let leak = "[[step]]\nname = 'leak'\nsecrets = ['KEY']\nrun = 'echo $KEY >/etc/key'\nwhen.family = 'linux'";
    let check = "[[check]]\nname = 'never'\nrun = 'false'\nin_build = true\nwhen.family = 'linux'";
    let identity = "[[step]]\nname = 'late'\nafter = 'cleanup'\nrun = 'echo 1 >/etc/hostid'\nwhen.family = 'linux'";
    for (manifest, why) in [
        (leak, "/etc/key"),
        (check, "check-never"),
        (identity, "/etc/hostid"),
    ] {
        let project = Project::extending(manifest)
            .cached()
            .env("KEY", "a-long-secret-value");
        project.build("--quick").exits(1, &[why]);
    }
    let project = Project::extending("").cached();
    project.build("--quick").succeeds();
    let tested = project.json(&format!("test out/{TARGET} --native"));
    assert!(column(&tested["skipped"], "name").contains(&"disk"));
    assert!(!column(&tested["checks"], "name").contains(&"disk"));
}

#[test]
#[ignore = "needs root and Packer"]
fn a_watch_outlasts_a_failure_and_builds_each_edit_once() {
    let project = Project::bare(STEP).file("mark.sh", "exit 1");
    let mut watch = project.start_build("--watch");
    watch.wait_for("failed; watching");
    project.write("mark.sh", "echo mended >/mark");
    watch.wait_for("built; watching");
    assert_eq!(project.disk().text("/mark"), "mended\n");
    // Its own output is no change.
    std::thread::sleep(std::time::Duration::from_secs(1));
    let processes = watch.processes();
    let ended = watch.interrupt().succeeds();
    assert_eq!(ended.stderr.matches("; watching").count(), 2);
    project.leaves_nothing(&processes);
}

#[test]
#[ignore = "needs root"]
fn a_native_test_skips_what_needs_the_kernel_and_fails_for_the_rest() {
    let own = "[[check]]\nname = 'module'\nrun = 'false'\nneeds_kernel = true\n\
               [[check]]\nname = 'idle'\nrun = 'echo skip all: no reason'\n\
               [[check]]\nname = 'one'\nside_by_side = true\nrun = 'echo >/run/one; until [ -e /run/two ]; do sleep 0.1; done'\n\
               [[check]]\nname = 'two'\nside_by_side = true\nrun = 'echo >/run/two; until [ -e /run/one ]; do sleep 0.1; done; false'";
    let project = Project::extending(own).cached();
    let test = format!(
        "test '{}' --native --junit test.xml --format json",
        node_image().display()
    );
    let tested = project.vhd(&test).exits(1, &["failed: two\n"]);
    let tested: serde_json::Value = serde_json::from_str(&tested.stdout).unwrap();
    let (ran, skipped) = (
        column(&tested["checks"], "name"),
        column(&tested["skipped"], "name"),
    );
    for name in [
        "disk",
        "generalized",
        "files",
        "units",
        "components",
        "images",
        "settings/hardening-sshd",
        "one",
    ] {
        assert!(ran.contains(&name), "no `{name}` in {ran:?}");
    }
    for name in [
        "first-boot",
        "module",
        "idle",
        "settings/kubernetes-sysctl",
        "host/wire-server",
    ] {
        assert!(skipped.contains(&name) && !ran.contains(&name), "{name}");
    }
    assert_eq!(
        project.read("test.xml").matches("<skipped ").count(),
        skipped.len()
    );
}
