//! `vhd diff` of two real builds.

use crate::support::{Project, column};

#[test]
#[ignore = "needs root, systemd-nspawn and Packer"]
fn two_builds_differ_in_packages_files_and_disk() {
    let project = Project::bare(
        "[[file]]\nfrom = 'parts/change.sh'\nto = '/opt/change.sh'\n\
         [[step]]\nname = 'change'\nrun = 'bash /opt/change.sh'\n",
    );
    for (out, script) in [
        ("old", "true"),
        (
            "new",
            "dpkg --purge --force-depends waagent; fallocate -l 200M /opt/big",
        ),
    ] {
        project.write("parts/change.sh", script);
        project
            .build(&format!("--builder nspawn --out {out}"))
            .succeeds();
    }
    let both = "diff old/debian-12-gen2 new/debian-12-gen2";
    let report = project.json(both);
    assert_eq!(column(&report["os_packages"], "name"), ["waagent"]);
    assert_eq!(column(&report["plans"], "name"), ["/opt/change.sh"]);
    assert!(
        column(&report["measures"], "name").contains(&"step change"),
        "{report:#}"
    );
    project
        .vhd(&format!("{both} --max-growth 5"))
        .exits(1, &["disk in use"]);
}
