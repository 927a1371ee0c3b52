//! Builtin's Windows targets, rehearsed from the first step to the capture: real Packer, WinRM and `pwsh`.

use crate::support::bed::Bed;
use crate::support::{VERSION, column};

const SETUP: &str = r"HKLM:\SOFTWARE\Microsoft\Windows\CurrentVersion\Setup";

fn rehearse(target: &str, level: &str, value_count: usize) {
    let bed = Bed::start().with_windows_guests();
    let project = bed.windows_project("");
    let plan = project.json(&format!("plan {target} --builder azure"));
    bed.serve_windows_components(&plan);
    let current = "<versions><platform>4.18.9.1</platform></versions>";
    let defender = plan["windows"]["defender"]["info_url"].as_str();
    bed.serve(defender.unwrap(), current);

    let line = format!("build {target} --builder azure --image-version {VERSION}");
    let built = &project.json(&line)[0];
    bed.assert_nothing_temporary_is_left();
    assert_eq!(
        column(&built["steps"], "name"),
        column(&plan["steps"], "name")
    );
    assert!(built["size"]["bytes"].as_u64() > Some(0));
    assert!(
        built["size"]["components"]["oras"].as_u64() > Some(0),
        "{}",
        built["size"]
    );
    let disk = bed.windows_disk(built["candidate"]["id"].as_str().unwrap());
    let stamp = format!("IMAGE_VERSION={level}.260105\n");
    assert_eq!(disk.read("C/image-version"), stamp);
    assert_eq!(
        disk.registry(&format!(r"{SETUP}\State"), "ImageState"),
        Some("String IMAGE_STATE_GENERALIZE_RESEAL_TO_OOBE".into())
    );
    assert!(!disk.has("C/vhd-build") && !disk.has("state/service-RdAgent"));
    assert_eq!(disk.read("state/boots"), "4");
    assert_eq!(disk.read("state/partition"), disk.read("state/disk"));
    for feature in ["Containers", "Hyper-V", "Hyper-V-PowerShell"] {
        assert_eq!(disk.read(&format!("state/feature-{feature}")), "Installed");
    }

    let values = plan["windows"]["registry"].as_array().unwrap();
    assert_eq!(values.len(), value_count);
    for value in values {
        let [key, name, kind, data] =
            ["path", "name", "kind", "value"].map(|field| value[field].as_str().unwrap());
        let expected = Some(format!("{kind} {data}"));
        assert_eq!(disk.registry(key, name), expected, "{key} {name}");
    }

    let folder = format!("out/{target}/{level}.260105");
    let notes = project.read(&format!("{folder}/release-notes.txt"));
    assert_eq!(notes, disk.read("C/release-notes.txt"));
    for component in plan["components"].as_array().unwrap() {
        let version = component["version"].as_str().unwrap();
        assert!(notes.contains(version), "{version} in {notes}");
    }
}

#[test]
#[ignore = "needs az, Packer, pwsh and root"]
fn slow_windows_2022_gen1_runs_to_capture() {
    rehearse("windows-2022-gen1", "20348.5499", 71);
}

#[test]
#[ignore = "needs az, Packer, pwsh and root"]
fn slow_windows_2022_gen2_runs_to_capture() {
    rehearse("windows-2022-gen2", "20348.5499", 71);
}

#[test]
#[ignore = "needs az, Packer, pwsh and root"]
fn slow_windows_2025_gen1_runs_to_capture() {
    rehearse("windows-2025-gen1", "26100.33296", 6);
}

#[test]
#[ignore = "needs az, Packer, pwsh and root"]
fn slow_windows_2025_gen2_runs_to_capture() {
    rehearse("windows-2025-gen2", "26100.33296", 6);
}

#[test]
#[ignore = "needs az, Packer, pwsh and root"]
fn slow_windows_2025_gen2_tl_runs_to_capture() {
    rehearse("windows-2025-gen2-tl", "26100.33296", 6);
}
