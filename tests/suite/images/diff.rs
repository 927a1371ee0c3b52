//! `vhd diff` of two real builds.

use crate::support::{Outcome, Project, column};

const MIB: i64 = 1 << 20;

/// The second adds 129 MiB to the finished image. All else only looks like growth.
const SCRIPTS: [&str; 2] = [
    "true",
    r"dpkg --purge --force-depends waagent
      mkdir -p /srv/data/$'odd\n\t\xff' /opt/{again,bound,memory}
      fallocate -l 100M /srv/data/big
      (cd /srv/data/odd* && fallocate -l 29M small)
      ln /srv/data/big /srv/data/same && ln /srv/data/big /var/same
      truncate -s 2G /opt/sparse
      fallocate -l 40M /var/cache/doomed
      fallocate -l 40M $VHD_STAGING/scratch
      mount --bind /srv /opt/bound
      mount -t tmpfs none /opt/memory && fallocate -l 9M /opt/memory/file
      mount -t overlay -o lowerdir=/srv:/usr/share/doc none /opt/again
      mount -t tmpfs none /usr/share/doc",
];

#[test]
#[ignore = "needs root, systemd-nspawn and Packer"]
fn two_builds_differ_in_packages_files_steps_and_size() {
    let project = Project::bare(
        "[[file]]\nfrom = 'parts/change.sh'\nto = '/opt/change.sh'\n\
         [[step]]\nname = 'change'\nscript = 'parts/change.sh'\n\
         [[step]]\nname = 'cleanup'\nrun = 'rm -f /var/cache/doomed'\ngeneralizes = true\n\
         [[set]]\nlocal.inspect = false\n",
    );
    for (version, script) in SCRIPTS.into_iter().enumerate() {
        project.write("parts/change.sh", script);
        let flags = format!("--builder nspawn --image-version 202601.05.{version}");
        let mut build = project.command(&format!("build debian-12-gen2 {flags}"));
        Outcome::of(build.env("SOURCE_DATE_EPOCH", format!("170000000{version}"))).succeeds();
    }
    let both = "diff out/debian-12-gen2/202601.05.0 out/debian-12-gen2/202601.05.1";
    let report = project.json(both);
    assert_eq!(column(&report["os_packages"], "name"), ["waagent"]);
    assert_eq!(
        column(&report["plans"], "name"),
        ["/opt/change.sh", "change"]
    );
    assert!(column(&report["measures"], "name").contains(&"step change"));

    let growth = report["growth"].as_array().expect("no growth");
    let change = |is_wanted: &dyn Fn(&str) -> bool| -> i64 {
        let wanted = growth
            .iter()
            .filter(|it| is_wanted(it["name"].as_str().unwrap()));
        wanted.map(|it| it["change_bytes"].as_i64().unwrap()).sum()
    };
    assert_eq!(
        column(&report["growth"], "name")[..2],
        ["/srv/data", r"/srv/data/odd?\t\xff"]
    );
    let in_srv = change(&|name| name.starts_with("/srv"));
    assert!((in_srv - 129 * MIB).abs() < MIB / 8, "{report:#}");
    let purged = change(&|name| name == "waagent");
    assert!(purged < -MIB, "{report:#}");
    let measures = report["measures"].as_array().unwrap();
    let disk = measures
        .iter()
        .find(|it| it["name"] == "disk in use")
        .unwrap();
    let whole = (disk["to"].as_f64().unwrap() - disk["from"].as_f64().unwrap()) as i64;
    assert!((whole - purged - 129 * MIB).abs() < 2 * MIB, "{report:#}");
    project
        .vhd(&format!("{both} --max-growth 5"))
        .exits(1, &["disk in use"]);
}
