//! The same inputs give the same files, and `SOURCE_DATE_EPOCH` is honoured.

use crate::support::images::{Disk, TARGET, assert_same_files, kubeadm_image, node_image};
use crate::support::{Outcome, Project, VERSION, repository};
use chrono::{DateTime, Utc};
use std::collections::BTreeSet;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;

const EPOCH: u32 = 1_700_000_000;
const DAY: i64 = 86_400;

fn vhd(project: &Project) -> std::path::PathBuf {
    project.output(&format!("{TARGET}.vhd"))
}

#[test]
#[ignore = "builds an image"]
fn the_hosts_time_reaches_generators_steps_files_the_footer_and_a_repeat() {
    let manifest = "[[file]]\nfrom = 'made'\nto = '/generated'\n\
        generate.command = ['sh', '-c', 'echo $SOURCE_DATE_EPOCH >made']\n\
        [[step]]\nname = 'mine'\nscript = 'mine.sh'";
    let script = "printenv SOURCE_DATE_EPOCH >/stepped; touch -d @5 /old; ln -s old /link\n\
        systemd-run --remain-after-exit -p PrivateTmp=yes -p 'ExecStop=touch /stopped' true";
    let project = Project::bare(manifest).file("mine.sh", script);
    let mut build = project.command(&format!(
        "build {TARGET} --image-version {VERSION} --builder nspawn"
    ));
    Outcome::of(build.env("SOURCE_DATE_EPOCH", EPOCH.to_string())).succeeds();
    assert_eq!(project.record()["source_date_epoch"], EPOCH);
    assert_eq!(project.record()["warnings"], serde_json::json!([]));

    let disk = project.disk();
    for path in ["/generated", "/stepped"] {
        assert_eq!(disk.text(path), format!("{EPOCH}\n"));
    }
    let time = |path: &str| disk.0.symlink_metadata(path).unwrap().modified().seconds();
    let mut later = Vec::from_iter(disk.entries().map(|it| it.path().display().to_string()));
    later.retain(|path| time(path) > EPOCH.into());
    assert_eq!(later, [""; 0]);
    let expected = [5, EPOCH, EPOCH, EPOCH].map(i64::from);
    assert_eq!(["/old", "/link", "/stopped", "/"].map(time), expected);

    let (file, mut stamp) = (std::fs::File::open(vhd(&project)).unwrap(), [0; 4]);
    let footer = file.metadata().unwrap().len() - 512;
    file.read_exact_at(&mut stamp, footer + 24).unwrap();
    let year_2000 = "2000-01-01T00:00:00Z".parse::<DateTime<Utc>>().unwrap();
    let stamp = year_2000.timestamp() + i64::from(u32::from_be_bytes(stamp));
    assert_eq!(stamp, i64::from(EPOCH));

    let like = format!("plan {TARGET} --builder nspawn --like out/{TARGET}/{VERSION}");
    assert_eq!(project.json(&like)["source_date_epoch"], EPOCH);
    let project = project.env("SOURCE_DATE_EPOCH", "9");
    assert_eq!(project.json(&like)["source_date_epoch"], 9);
}

#[test]
#[ignore = "builds an image"]
fn a_password_that_ages_has_not_expired_when_the_image_is_new() {
    let step = "[[step]]\nname = 'accounts'\nstage = 'finish'\n\
        run = 'useradd ageless; useradd --key PASS_MAX_DAYS=90 ageing'";
    node_image();
    let project = Project::extending(step).cached();
    let first_day = Utc::now().timestamp() / DAY;
    let built = project.build("--builder nspawn");
    built.exits(0, &["the password of ageing expires"]);
    let shadow = project.disk().text("/etc/shadow");
    let day = |name: &str| -> i64 {
        let line = shadow.lines().find(|line| line.starts_with(name)).unwrap();
        line.split(':').nth(2).unwrap().parse().unwrap()
    };
    assert_eq!([day("root:"), day("ageless:")], [3653; 2]);
    assert!(day("ageing:") >= first_day);
}

fn assert_containerd_works(image: &Path, version: &str) {
    let kit = Project::empty();
    let mut pause = Command::new(repository("scripts/dev/pause-image.sh"));
    Outcome::of(pause.arg(kit.path("other.tar")).arg("other")).succeeds();
    let mut tar = Command::new("tar");
    tar.args(["-cf", "kit.tar", "other.tar", "-C"])
        .arg(repository("vhdbuilder/linux/same-files"))
        .args([".", "-C"])
        .arg(repository("tests/fixtures/same-files"));
    Outcome::of(tar.arg(".").current_dir(kit.path(""))).succeeds();
    let mut shell = kit.command(&format!(
        "shell --builder nspawn '{}' -- sh -c 'tar -xf - -C /srv && bash /srv/containerd.sh'",
        image.display()
    ));
    shell.stdin(std::fs::File::open(kit.path("kit.tar")).unwrap());
    assert_eq!(
        Vec::from_iter(Outcome::of(&mut shell).succeeds().stdout.lines()),
        [
            version,
            "1980-01-02T00:00:00Z",
            "ran a cached image",
            "containerd is running",
            "containerd is running",
            "ran a new image",
            "ran the cached image again"
        ]
    );
}

#[test]
#[ignore = "builds an image"]
fn containerd_1_6_works_with_its_rewritten_databases() {
    assert_containerd_works(node_image(), "1.6");
}

#[test]
#[ignore = "builds an image"]
fn slow_containerd_1_7_works_with_its_rewritten_databases() {
    assert_containerd_works(kubeadm_image(), "1.7");
}

/// Of the files that no package brought, those that would be otherwise on another day.
fn files_with_date(disk: &Disk, date: DateTime<Utc>) -> Vec<String> {
    let paths = disk.entries();
    let paths = paths.filter(|entry| entry.file_type().unwrap().is_regular_file());
    let mut paths = Vec::from_iter(paths.map(|entry| entry.path().display().to_string()));
    let sums = paths.iter().filter(|path| path.ends_with(".md5sums"));
    let sums = String::from_iter(sums.map(|path| disk.text(path)));
    let packaged = sums.lines().filter_map(|line| line.split_once("  "));
    let packaged = BTreeSet::from_iter(packaged.map(|(_, path)| path.trim_start_matches("usr/")));
    let forms = ["%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%b %e %Y", "%a %b %e"];
    let mut forms = Vec::from(forms.map(|form| date.format(form).to_string()));
    forms.push(format!(":{}:", date.timestamp() / DAY));
    paths.retain(|path| {
        let is_named = |bytes: Vec<u8>| {
            let mut forms = forms.iter();
            forms.any(|form| memchr::memmem::find(&bytes, form.as_bytes()).is_some())
        };
        !packaged.contains(path[1..].trim_start_matches("usr/"))
            && is_named(disk.0.read(path.as_str()).unwrap())
    });
    paths
}

#[test]
#[ignore = "builds an image"]
fn slow_two_builds_that_share_no_cache_or_folder_have_the_same_files_and_no_date() {
    let manifest = "[[user]]\nname = 'person'\n[[user]]\nname = 'agent'\nsystem = true\n\
        [[install]]\npackages = ['tcpdump', 'python3-six']\n\
        [[step]]\nname = 'initramfs'\nrun = 'update-initramfs -u'";
    let started = Utc::now();
    let [one, other] = ["UTC", "Pacific/Auckland"].map(|zone| {
        let project = Project::extending(manifest).env("TZ", zone);
        let built = project.build("--builder nspawn --no-cache");
        built.exits(0, &["make the base"]);
        project
    });
    assert_same_files(&vhd(&one), &vhd(&other));
    assert_eq!(files_with_date(&one.disk(), started), [""; 0]);
}
