//! What a real build records of its commit, and the manual's way to sign and verify that.

use crate::support::images::TARGET;
use crate::support::{Outcome, Project, VERSION, column, read_json, repository};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::os::unix::fs::FileExt;
use std::process::Command;

const DISK: &str = "debian-12-gen2.vhd";
const STATEMENT: &str = "provenance.intoto.json";
/// The attempts to send a packet, where no interface is up.
const ATTEMPTS: &str = r#"awk '$1 == "Ip:" { for (i = 2; i <= NF; i++) if ($i == "OutNoRoutes") at = i
    if ($2 != "Forwarding") print "attempts", $at }' /proc/net/snmp"#;

/// Runs `script` in a network namespace that has nothing, and counts its attempts to reach out.
fn offline(project: &Project, script: &str) -> (Outcome, u32) {
    let wrapper = format!("bash -ec \"$1\"; status=$?; {ATTEMPTS}; exit $status");
    let mut shell = Command::new("unshare");
    shell.args(["--net", "bash", "-c", &wrapper, "-", script]);
    shell.current_dir(project.path(""));
    shell.env("HOME", project.path(""));
    let outcome = Outcome::of(shell.env("COSIGN_PASSWORD", "of the test"));
    let attempts = outcome.stdout.rsplit("attempts ").next().unwrap().trim();
    let attempts = attempts.parse().expect(&outcome.stderr);
    (outcome, attempts)
}

/// The commands under a heading of the manual, for `file` if they name one.
fn follow(project: &Project, heading: &str, file: &str) -> Outcome {
    let page = std::fs::read_to_string(repository("docs/provenance.md")).unwrap();
    let section = page.split_once(&format!("# {heading}\n")).unwrap().1;
    let script = section.split("```").nth(1).unwrap().strip_prefix("sh\n");
    let (outcome, attempts) = offline(project, &script.unwrap().replace(DISK, file));
    assert_eq!(attempts, 0, "{heading}: {outcome:?}");
    outcome
}

fn sha256(project: &Project, name: &str) -> String {
    hex::encode(Sha256::digest(std::fs::read(project.output(name)).unwrap()))
}

fn definition(project: &Project) -> Value {
    read_json(project.output(STATEMENT))["predicate"]["buildDefinition"].clone()
}

/// Signs the build, and verifies `file` before and after it is tampered with.
fn check_signing(project: &Project, file: &str, workspace: &str) {
    follow(project, "Make a key", file).succeeds();
    follow(project, "Sign a build", file).succeeds();
    let verified = follow(project, "Verify a file", file).exits(0, &["Verified OK"]);
    let signed = format!(r#""workspace": "{workspace}""#);
    assert!(verified.stdout.contains(&signed), "{verified:?}");
    let opened = std::fs::File::options()
        .write(true)
        .open(project.output(file));
    opened.unwrap().write_all_at(b"tampered", 100).unwrap();
    follow(project, "Verify a file", file).exits(1, &["digest"]);
}

/// It is built with an untracked file and an ignored input. Its generator leaves more, too late to count.
fn built_uncommitted() -> Project {
    let project = Project::bare(
        "[[file]]\nfrom = 'parts/motd'\nto = '/etc/motd'\n\
         [[file]]\nfrom = 'made'\nto = '/opt/made'\ngenerate.command = ['sh', '-c', 'echo a >made; echo b >later']\n\
         [[step]]\nname = 'greet'\nrun = 'true'\nenv.WORD = 'hello'\n\
         [[step]]\nname = 'same'\nrun = 'echo $IMAGE_VERSION $VHD_BUILDER'\n",
    );
    let project = project.file(".gitignore", "motd\n").file("parts/motd", "a");
    let project = project.committed().file("notes", "");
    project.git("remote add origin https://me:hunter2@git.test/images.git");
    project.build("--builder nspawn").succeeds();
    project
}

#[test]
#[ignore = "needs root, systemd-nspawn, Packer and cosign"]
fn a_build_tells_what_was_uncommitted_and_its_provenance_can_be_signed() {
    let project = built_uncommitted();
    let uncommitted = json!({ "count": 2, "paths": ["notes", "parts/motd"] });
    assert_eq!(project.record()["uncommitted"], uncommitted);
    let commit = project.git("rev-parse HEAD").trim().to_owned();
    assert_eq!(
        definition(&project)["resolvedDependencies"],
        json!([
            { "name": "workspace", "uri": format!("git+https://git.test/images.git@{commit}"), "digest": { "gitCommit": commit } },
            { "name": "base", "uri": "urn:vhd:bootstrap:bookworm" },
        ])
    );
    let subjects = read_json(project.output(STATEMENT))["subject"].clone();
    let names = column(&subjects, "name");
    let files = std::fs::read_dir(project.output("")).unwrap().count();
    assert_eq!(names.len(), files - ["build.log", STATEMENT].len());
    for (at, name) in names.into_iter().enumerate().filter(|it| it.1 != DISK) {
        assert_eq!(subjects[at]["digest"]["sha256"], sha256(&project, name));
    }

    assert_ne!(offline(&project, "echo >/dev/udp/127.0.0.1/9").1, 0);
    check_signing(&project, "sbom.cdx.json", "modified");
    follow(&project, "Verify a file", "build.json").succeeds();
    follow(&project, "Verify a file", "missing").exits(1, &[]);
    let other_key = "rm cosign.key cosign.pub; cosign generate-key-pair";
    offline(&project, other_key).0.succeeds();
    follow(&project, "Verify a file", "build.json").exits(1, &["signature"]);
}

#[test]
#[ignore = "needs root, systemd-nspawn, Packer and cosign"]
fn slow_a_commit_mends_the_record_and_a_later_build_names_its_changed_step() {
    let project = built_uncommitted();
    project.git("add --force parts/motd notes later");
    project.git("commit --quiet --message more");
    project.build("--builder nspawn").exits(0, &["up to date"]);
    project.build("--builder nspawn --overwrite").succeeds();
    let first = project.record();
    assert_eq!(first["uncommitted"], json!({ "count": 0, "paths": [] }));
    let like = json!({ "name": "like", "digest": { "sha256": sha256(&project, "build.json") } });

    project.replace("vhdbuilder/more.toml", "hello", "goodbye");
    project.git("commit --quiet --all --message step");
    let flags = format!("--builder nspawn --overwrite --like out/{TARGET}/{VERSION}");
    project.build(&flags).exits(0, &["1 thing differs"]);
    let changed = &project.record()["like"]["differences"][0];
    assert_eq!(changed["name"], "greet");
    assert_eq!(changed["from"], first["step_digests"]["greet"]);
    assert_eq!(definition(&project)["resolvedDependencies"][2], like);
    check_signing(&project, DISK, "committed");
}
