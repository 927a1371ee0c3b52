use crate::support::{Project, column};
use serde_json::{Value, json};

const LOCKED: &str = "E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process 812";
const FULL: &str = "tar: kubelet: Cannot write: No space left on device";

/// Packer's log of a script that printed `lines` and failed.
fn failed_script(lines: &[&str]) -> String {
    let output: String = lines
        .iter()
        .map(|line| format!("    azure-arm.node: {line}\n"))
        .collect();
    format!(
        "==> azure-arm.node: Connected to SSH!\n\
         ==> azure-arm.node: Provisioning with shell script: install.sh\n\
         {output}\
         ==> azure-arm.node: Provisioning step had errors: Running the cleanup provisioner, if present...\n\
         ==> azure-arm.node: Deleting individual resources ...\n\
         ==> azure-arm.node: ERROR: -> TooManyRequests : slow down\n\
         Build 'azure-arm.node' errored after 4 minutes: Script exited with non-zero exit status: 100.\n\
         ==> Wait completed after 4 minutes\n"
    )
}

fn triage(log: impl AsRef<[u8]>) -> Value {
    Project::empty()
        .file("the log", log)
        .json("triage 'the log'")
}

#[test]
fn a_diagnosis_has_the_stage_the_remedy_and_the_evidence() {
    let project = Project::empty().file("log", failed_script(&["Reading lists", LOCKED]));
    let found = project.json("triage log");
    assert_eq!(found["signature"], "apt-lock");
    assert_eq!(
        (&found["stage"], &found["step"]),
        (&json!("provision"), &json!("install.sh"))
    );
    assert_eq!(found["retry"], "yes");
    assert_eq!(found["evidence"][0], json!({"line": 4, "text": LOCKED}));
    let text = project.vhd("triage log").succeeds().stdout;
    assert!(text.contains(found["remedy"].as_str().unwrap()), "{text}");
}

#[test]
fn the_form_of_a_log_makes_no_difference() {
    let log = failed_script(&[LOCKED, "Setting up jq (1.6) ...", FULL]);
    let each =
        |change: fn(&str) -> String| log.lines().map(change).collect::<String>().into_bytes();
    let expected = triage(&log);
    assert_eq!(expected["signature"], "disk-full-linux");
    for form in [
        each(|line| format!("2026-01-05T11:05:00.1234567Z \x1b[1;32m{line}\x1b[0m\r\n")),
        each(|line| format!("\x1b[1;31m2026-01-05T11:05:00+01:00: {line}\x1b[0m\n")),
        each(|line| format!("2026/01/05 11:05:00 ui error: {line}\n")),
        each(|line| {
            format!(
                "1767611100,,ui,say,{}\n",
                line.replace(',', "%!(PACKER_COMMA)")
            )
        }),
        format!("\u{feff}{log}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect(),
    ] {
        assert_eq!(
            triage(&form),
            expected,
            "{}",
            String::from_utf8_lossy(&form)
        );
    }
}

#[test]
fn an_error_that_the_build_got_past_is_not_the_cause() {
    let long = [&[FULL][..], &["pulled an image"; 40]].concat();
    let earlier_step = failed_script(&[LOCKED])
        .lines()
        .take(3)
        .collect::<Vec<_>>()
        .join("\n");
    for log in [
        failed_script(&[LOCKED, "Setting up jq (1.6) ..."]),
        failed_script(&[LOCKED, "attempt 2 succeeded"]),
        failed_script(&[LOCKED, "install.sh: line 9: frob: command not found"]),
        failed_script(&[LOCKED, "FATAL: the agent has no licence"]),
        failed_script(&["+ grep -q 'No space left on device' log"]),
        failed_script(&[
            "IMAGE_STATE_UNDEPLOYABLE",
            "IMAGE_STATE_GENERALIZE_RESEAL_TO_OOBE",
        ]),
        failed_script(&["context deadline exceeded"]),
        failed_script(&[LOCKED, "Retrying in 5 s", "the widget is blue"]),
        failed_script(&[
            LOCKED,
            "placed kubelet",
            "placed runc",
            "the widget is blue",
        ]),
        failed_script(&long),
        format!("{earlier_step}\n{}", failed_script(&["the widget is blue"])),
        failed_script(&[LOCKED]) + &failed_script(&["the widget is blue"]),
        format!("{earlier_step}\nBuild 'azure-arm.node' finished after 9 minutes.\n"),
        String::new(),
    ] {
        let found = triage(&log);
        let verdict = [&found["signature"], &found["retry"], &found["remedy"]];
        assert_eq!(verdict, [&Value::Null; 3], "{log}");
    }
}

#[test]
fn what_follows_from_an_error_does_not_hide_it() {
    let lock = [
        LOCKED,
        "E: Unable to acquire the dpkg frontend lock",
        "ERROR: giving up after 5 attempts",
    ];
    assert_eq!(triage(failed_script(&lock))["signature"], "apt-lock");
    let hashes = [
        "E: Failed to fetch http://mirror.example/Packages.xz  Hash Sum mismatch",
        "Hashes of expected file:",
        " - Filesize:1100 [weak]",
        " - Checksum-FileSize:1200 [weak]",
        "Release file created at: Mon, 05 Jan 2026",
        "E: Some index files failed to download. They have been ignored, or old ones used instead.",
    ];
    assert_eq!(triage(failed_script(&hashes))["signature"], "mirror-sync");
    let full = [
        FULL,
        "chmod: cannot access 'kubelet': No such file or directory",
    ];
    assert_eq!(triage(failed_script(&full))["signature"], "disk-full-linux");
}

#[test]
fn an_unknown_failure_shows_the_last_lines() {
    let found = triage(failed_script(&["the widget is blue"]));
    assert_eq!(column(&found["evidence"], "text")[0], "the widget is blue");
    assert_eq!(found["stage"], "provision");
}

#[test]
fn in_a_jobs_log_the_step_that_failed_counts() {
    let found = triage(
        "##[section]Starting: Prepare\nWARNING: TooManyRequests\n##[section]Finishing: Prepare\n\
         ##[section]Starting: Build\nERROR: (AuthorizationFailed) The client may not\n\
         ##[error]Script failed with exit code: 1\n##[section]Finishing: Build\n\
         ##[section]Starting: Clean up\nERROR: AADSTS700024: expired\n##[error]Script failed\n",
    );
    assert_eq!(found["signature"], "authorization-failed");
}

#[test]
fn of_builds_side_by_side_the_one_that_failed_counts() {
    let log = failed_script(&[FULL]).replace(
        "==> azure-arm.node: Provisioning step had",
        "==> azure-arm.other: Capturing image ...\n==> azure-arm.node: Provisioning step had",
    );
    let found = triage(log + "Build 'azure-arm.other' finished after 9 minutes.\n");
    assert_eq!(found["signature"], "disk-full-linux");
}

fn with_signature(id: &str, pattern: &str) -> Project {
    let file = format!(
        "format = 1\n[[failure]]\nid = '{id}'\npattern = '{pattern}'\n\
         retry = 'later'\ncause = 'ours'\nremedy = 'Call us.'\n"
    );
    Project::extending("").file("vhdbuilder/failures.toml", file)
}

#[test]
fn a_workspace_adds_signatures_and_replaces_builtins() {
    let project = with_signature("apt-lock", "widget is (blue|red)")
        .file("own", failed_script(&["the widget is blue"]))
        .file("replaced", failed_script(&[LOCKED]))
        .file("kept", failed_script(&[FULL]));
    assert_eq!(project.json("triage own")["remedy"], "Call us.");
    assert_eq!(project.json("triage replaced")["signature"], Value::Null);
    assert_eq!(project.json("triage kept")["signature"], "disk-full-linux");
}

#[test]
fn a_bad_signature_or_a_missing_log_is_refused() {
    for (pattern, why) in [
        ("(", "not a regular expression"),
        ("a|", "matches an empty line"),
    ] {
        let project = with_signature("ours", pattern).file("log", "");
        project
            .vhd("triage log")
            .exits(2, &[why, "vhdbuilder/failures.toml:4"]);
    }
    Project::empty()
        .vhd("triage absent.log")
        .exits(2, &["absent.log"]);
}
