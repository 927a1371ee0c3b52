//! Builds with the real Packer, of a bare Debian: what they make, and how they fail.

use crate::support::azure::azure_build;
use crate::support::bed::{Bed, GALLERY, SUBSCRIPTION};
use crate::support::bed_faults::Fault;
use crate::support::bed_seeds::SECOND_SUBSCRIPTION;
use crate::support::images::{Disk, TARGET};
use crate::support::{Project, VERSION};
use rustix::process::Signal;
use serde_json::json;
use std::path::Path;

const BUILD: &str = "--builder azure --no-preflight";
const VM: &str = "PUT */virtualMachines/*";
const DEPLOYMENT: &str = "PUT */deployments/*";

fn bare(manifest: &str) -> (Bed, Project) {
    let bed = Bed::start().with_guests();
    let project = Project::bare_on_azure(manifest).on(&bed);
    (bed, project)
}

#[test]
#[ignore = "needs az, Packer, systemd-nspawn and root"]
fn slow_a_passing_failure_is_retried_into_a_gallery_of_another_subscription() {
    let steps = "[[step]]\nname = 'restart'\nreboot = true\n\
        [[step]]\nname = 'use'\nrun = 'echo \"${#KEY} $KEY\"'\nsecrets = ['KEY']";
    let (bed, project) = bare(steps);
    bed.add_second_subscription();
    let project = (project.env("GALLERY_SUBSCRIPTION_ID", SECOND_SUBSCRIPTION))
        .env("KEY", "a-secret-of-the-build")
        .env("BUILD_ID", "42")
        .env(
            "BRANCH",
            &format!("a/${{b}}/{{{{ c }}}}/\"{}", "é".repeat(200)),
        )
        .env("VNET_NAME", "$(VNET_NAME)");
    bed.inject(VM, Fault::fails("NetworkingInternalOperationError"));
    bed.inject("PUT */resourcegroups/vhd-*", Fault::throttled(1).times(5));
    bed.inject("PUT */versions/*", Fault::slow(3.0));
    project.build("--builder azure").succeeds();
    bed.assert_nothing_temporary_is_left();

    let record = project.record();
    assert_eq!(record["base"]["version"], "1.10.0");
    assert!(record["warnings"].to_string().contains("attempt 1 failed"));
    let attempts = bed.requests_like(DEPLOYMENT);
    assert!(matches!(&attempts[..], [first, second] if first.path != second.path));
    let id = record["candidate"]["id"].as_str().unwrap();
    assert!(
        id.contains(SECOND_SUBSCRIPTION) && id.contains("/debian-12-gen2-candidates/versions/0.")
    );
    let candidate = bed.get(id);
    assert_eq!(candidate["tags"]["vhd-version"], VERSION);
    assert_eq!(candidate["tags"]["buildId"], "42");
    assert_eq!(
        candidate["properties"]["publishingProfile"]["excludeFromLatest"],
        true
    );
    let disk = Disk::open(Path::new(candidate["bed"]["content"].as_str().unwrap()));
    assert!(
        disk.text("/opt/azure/containers/image-version")
            .contains(VERSION)
    );
    let log = fs_err::read_to_string(project.output("build.log")).unwrap();
    assert!(log.contains("21 ") && !log.contains("a-secret-of-the-build"));
    assert!(record["size"]["packages"]["bash"].as_u64() > Some(1 << 20));
    let provenance = fs_err::read_to_string(project.output("provenance.intoto.json")).unwrap();
    assert!(provenance.contains(id) && !provenance.contains("a-secret-of-the-build"));

    let before = bed.requests().len();
    project.build("--builder azure").exits(0, &["up to date"]);
    assert_eq!(bed.requests().len(), before);
}

#[test]
#[ignore = "needs az, Packer, systemd-nspawn and root"]
fn slow_a_build_and_its_test_stay_in_a_subscription_that_is_not_the_default() {
    // Plugin 1.4.0 builds in the default of `az`, so Packer alone gets a copy of the sign-in
    // whose default is the subscription that it is told.
    const PACKER: &str = r#"set -e
        PATH=${PATH#*:}
        if [ "$1" = build ]; then
            export AZURE_CONFIG_DIR="$HOME/of-packer"
            cp -r "$HOME/.azure" "$AZURE_CONFIG_DIR"
            az account set --subscription "$PKR_VAR_subscription"
        fi
        exec packer "$@""#;
    let (bed, project) = bare("");
    bed.add_second_subscription();
    let project = project.with_program("packer", PACKER);
    let project = project.env("SUBSCRIPTION_ID", SECOND_SUBSCRIPTION);
    let before = bed.requests().len();
    project.build("--builder azure").succeeds();
    project.vhd("test out/debian-12-gen2").succeeds();
    bed.assert_nothing_temporary_is_left();

    let vms = format!("PUT /subscriptions/{SECOND_SUBSCRIPTION}/*/deployments/*");
    assert_eq!(bed.requests_like(&vms).len(), 2);
    let mut strays = bed.requests().split_off(before);
    strays.retain(|it| it.path.contains(SUBSCRIPTION));
    assert!(strays.is_empty(), "{strays:#?}");
    assert_eq!(bed.az("account show")["id"], SUBSCRIPTION);
}

#[test]
#[ignore = "needs az, Packer, systemd-nspawn and root"]
fn slow_a_lasting_failure_ends_the_attempts_and_leaves_nothing() {
    for (fault, attempts, phrase) in [
        (
            Fault::fails("AllocationFailed").always(),
            3,
            "AllocationFailed",
        ),
        (Fault::fails("NeverSeenBefore"), 1, "NeverSeenBefore"),
        (Fault::slow(1.0), 1, "step `broken` failed"),
    ] {
        let (bed, project) = bare("[[step]]\nname = 'broken'\nrun = 'false'");
        bed.inject(VM, fault);
        project.build(BUILD).exits(1, &[phrase]);
        assert_eq!(bed.requests_like(DEPLOYMENT).len(), attempts);
        assert!(!project.output("").exists());
        bed.assert_nothing_temporary_is_left();
    }
}

#[test]
#[ignore = "needs az, Packer, systemd-nspawn and root"]
fn slow_a_vm_that_does_not_answer_leaves_its_serial_log() {
    let never_starts = json!({ "provisions": false, "console": "no root file system" });
    let never_answers = json!({ "answers_ssh": false, "console": "sshd failed to start" });
    for (guests, wait) in [(never_starts, ""), (never_answers, "45")] {
        let (bed, project) = bare("");
        bed.facts(json!({ "guests": guests }));
        let project = project.env("VHD_LONGEST_WAIT_SECONDS", wait);
        project.build(BUILD).exits(1, &["the VM's serial log is"]);
        let log = project.read(&format!(".cache/failed/{TARGET}/serial.log"));
        assert!(log.contains(guests["console"].as_str().unwrap()), "{log}");
        bed.assert_nothing_temporary_is_left();
    }
}

#[test]
#[ignore = "needs az, Packer, systemd-nspawn and root"]
fn slow_ctrl_c_or_a_kill_leaves_nothing() {
    let (bed, project) = bare("[[step]]\nname = 'long'\nrun = 'sleep 600'");
    let mut build = project.start_build(BUILD);
    build.wait_for("step long");
    build.interrupt().exits(1, &["cancelled"]);
    bed.assert_nothing_temporary_is_left();

    let mut build = project.start_build(BUILD);
    build.wait_for("step long");
    build.processes()[0].kill(Signal::KILL);
    let deletions = || bed.requests_like("DELETE */resourcegroups/*").len();
    bed.wait_until("the janitor", || deletions() == 2);
    bed.assert_nothing_temporary_is_left();
}

#[test]
#[ignore = "needs az, Packer and root"]
fn slow_gc_finds_the_group_of_a_run_whose_agent_died() {
    let (bed, project) = bare("");
    let project = project.env("VHD_RUN_ID", "7-job-1");
    let held = bed.inject(VM, Fault::held());
    let build = project.start_build(BUILD);
    held.wait_for_hit();
    // The last first, so that the janitor does not outlive `vhd`.
    for process in build.processes().iter().rev() {
        process.kill(Signal::KILL);
    }
    held.release();
    assert!(bed.ids().iter().any(|id| id.contains("/vhd-build-")));
    project.vhd("gc --run 7-job-1 --delete").succeeds();
    bed.assert_nothing_temporary_is_left();
}

#[test]
#[ignore = "needs az, Packer, systemd-nspawn and root"]
fn slow_a_purchase_plan_follows_the_image_into_its_release() {
    let (bed, project) = bare("");
    let plan = json!({ "publisher": "debian", "product": "debian-12", "name": "paid" });
    bed.facts(json!({
        "images": { "Debian:debian-12:12-gen2": { "plan": plan } },
        "terms": { "debian:debian-12:paid": true },
    }));
    project.build("--builder azure").succeeds();
    project.vhd("test out/debian-12-gen2").succeeds();
    project.vhd("publish out/debian-12-gen2").succeeds();
    let definition = bed.get(&format!("{GALLERY}/images/{TARGET}"));
    assert_eq!(definition["properties"]["purchasePlan"], plan);
}

#[test]
#[ignore = "needs az, Packer and root"]
fn slow_an_installed_plugin_serves_only_if_it_is_new_enough() {
    let bed = Bed::start();
    let project = Project::empty()
        .on(&bed)
        .env("VHD_TEST_ANY_AZURE_PLUGIN", "");
    let build =
        |project: &Project, target| project.vhd(&format!("{} --no-preflight", azure_build(target)));
    build(&project, TARGET).exits(2, &["1.4.0 is too old", "a public address needs 2.2.0"]);
    let inside = (project
        .env("VNET_NAME", "net")
        .env("VNET_RG_NAME", "images"))
    .env("SUBNET_NAME", "packer");
    build(&inside, TARGET).exits(2, &["needs 2.1.2"]);
    build(&inside, "windows-2022-gen2").exits(2, &["without a Key Vault needs 2.1.4"]);
    bed.add_second_subscription();
    build(&inside.env("SUBSCRIPTION_ID", SECOND_SUBSCRIPTION), TARGET).exits(2, &["needs 2.2.1"]);
    assert!(bed.requests_like("PUT *").is_empty());
}

#[test]
#[ignore = "needs az, Packer, systemd-nspawn and root"]
fn slow_a_build_like_another_has_its_base_and_packages() {
    let pinned = "[[step]]\nname = 'look'\nrun = 'apt-cache policy bash'";
    let (bed, project) = bare(pinned);
    project.build(BUILD).succeeds();
    let like = format!("{BUILD} --like out/{TARGET} --out again");
    project
        .build(&like)
        .exits(0, &["no recorded input differs"]);
    let log = project.read(&format!("again/{TARGET}/{VERSION}/build.log"));
    assert!(log.contains(" 1001\n"), "{log}");
    bed.assert_nothing_temporary_is_left();
}
