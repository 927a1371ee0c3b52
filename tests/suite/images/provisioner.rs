//! A workspace's own way to become a node, in a real bake and a real cluster.

use crate::cli::provisioner::enlisting;
use crate::support::images::{Disk, TARGET};
use crate::support::{column, read_json};

#[test]
#[ignore = "needs root, QEMU and a control plane"]
fn slow_a_workspaces_own_provisioner_bakes_and_joins() {
    let project = enlisting(&[]).cached();
    project.build("--builder nspawn --pis pool.toml").succeeds();
    let baked = project.output("pis/pool");
    let disk = Disk::open(&baked.join(format!("{TARGET}.vhd")));
    assert!(
        disk.has("/var/lib/enlist/warmed") && !disk.has("/opt/azure/containers/provision_start.sh")
    );

    let record = read_json(baked.join("build.json"));
    assert!(record["size"]["packages"]["bash"].as_u64() > Some(1 << 20));
    assert!(record["step_digests"]["cleanup of the parent"].is_string());

    let result = project.json(&format!("test '{}' --join", baked.display()));
    assert!(column(&result["checks"], "name").contains(&"pod"));
    let phases = column(&result["phases"], "name");
    assert!(phases.contains(&"provision/join") && !phases.contains(&"provision/warm"));

    let from = project.output("");
    for (run, code, phrase) in [
        ("echo $JOIN_KEY >/etc/kept", 1, "JOIN_KEY is on the disk"),
        (
            "mkdir /var/lib/enlist; touch /var/lib/enlist/joined",
            1,
            "/var/lib/enlist/joined is left",
        ),
        (
            "[[ $JOIN_KEY == decoy-* ]]",
            0,
            "the bake left no `/var/lib/enlist/warmed`",
        ),
    ] {
        let other = enlisting(&[("/usr/local/lib/enlist/enlist.sh warm", run)]).cached();
        let flags = format!(
            "--builder nspawn --pis pool.toml --from '{}'",
            from.display()
        );
        other.build(&flags).exits(code, &[phrase]);
    }
}
