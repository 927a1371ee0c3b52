//! What `--like`, `--let-go` and the lock's packages make of a plan, from records in the first release's form.

use super::fetch::{project, tool};
use super::released::{TARGET, fixture};
use crate::support::server::{Server, sha256};
use crate::support::{Project, column, read_json};
use serde_json::{Value, json};

const LOCK: &str = "vhdbuilder/vhd.lock";

fn package(name: &str, version: &str, purl: &str) -> Value {
    json!({ "type": "library", "name": name, "version": version, "purl": purl })
}

/// Writes the released record `name` and an SBOM into the folder `earlier build`.
fn earlier(project: &Project, name: &str, change: impl Fn(&mut Value, &mut Vec<Value>)) {
    let mut record = read_json(fixture(&format!("builds/{name}/build.json")));
    let mut entries = vec![
        package("jq", "1.6-2", "pkg:deb/debian/jq@1.6-2"),
        package("openssl", "3.0-1", "pkg:deb/debian/openssl@3.0-1"),
        package(
            "libssl3",
            "3.0-1",
            "pkg:deb/debian/libssl3@3.0-1?upstream=openssl",
        ),
        package(
            "zlib-static",
            "1:1.3-1",
            "pkg:rpm/x/zlib-static@1.3-1?upstream=zlib-ng-1.3-1.src.rpm",
        ),
    ];
    change(&mut record, &mut entries);
    let sbom = json!({ "components": entries }).to_string() + "\n";
    record["outputs"]["sbom.cdx.json"]["sha256"] = json!(sha256(&sbom));
    project.write("earlier build/sbom.cdx.json", sbom);
    project.write("earlier build/build.json", record.to_string());
}

const LIKE: &str = "--like 'earlier build'";

fn plan(project: &Project, flags: &str) -> Value {
    project.json(&format!("plan {TARGET} {flags}"))
}

fn held(project: &Project, flags: &str) -> String {
    let plan = plan(project, &format!("--builder qemu {flags}"));
    let sources = plan["pins"]["packages"].as_object().unwrap().keys();
    Vec::from_iter(sources.cloned()).join(" ")
}

#[test]
fn a_package_is_let_go_with_those_of_its_source_and_a_misspelt_one_is_refused() {
    let project = project("");
    let let_go = |names: &str| format!("plan {TARGET} --builder qemu {LIKE} --let-go {names}");
    project
        .vhd(&format!("plan {TARGET} --let-go jq"))
        .exits(2, &["nothing is pinned"]);
    earlier(&project, "local", |_, _| ());
    assert_eq!(held(&project, LIKE), "jq openssl zlib-ng");
    for (names, left) in [("LibSSL3", "jq zlib-ng"), ("'j*,zlib-ng'", "openssl")] {
        assert_eq!(held(&project, &format!("{LIKE} --let-go {names}")), left);
    }
    project.vhd(&let_go("libsl3")).exits(2, &["`libssl3`?"]);
    let steps = &project.json(&let_go("jq"))["steps"];
    let steps = column(steps, "name").join(" ");
    assert!(
        steps.starts_with("vhd-hold-packages ") && steps.contains(" vhd-release-packages cleanup")
    );
    assert!(
        !project.json(&let_go("'*'"))["steps"]
            .to_string()
            .contains("vhd-hold")
    );
}

#[test]
fn a_kernel_is_let_go_by_the_source_that_advisories_name() {
    let project = project("");
    earlier(&project, "local", |_, entries| {
        entries.clear();
        for source in [
            "linux",
            "linux-signed-amd64",
            "linux-signed-azure",
            "linux-meta-azure",
        ] {
            let purl = format!("pkg:deb/x/of-{source}@1?upstream={source}");
            entries.push(package(&format!("of-{source}"), "1", &purl));
        }
    });
    for (name, left) in [("linux", "linux-azure"), ("linux-azure", "linux")] {
        assert_eq!(held(&project, &format!("{LIKE} --let-go {name}")), left);
    }
}

#[test]
fn a_version_that_the_workspace_asks_for_wins_over_a_pin_but_not_under_locked() {
    let project = project("[[install]]\npackages = ['jq=1.6*', 'libssl3=3.0-2']");
    earlier(&project, "local", |_, _| ());
    assert_eq!(held(&project, LIKE), "jq zlib-ng");
    project.vhd("lock --packages 'earlier build'").succeeds();
    project
        .vhd(&format!("fetch {TARGET} --locked"))
        .exits(2, &["stale", "libssl3 3.0-1"]);
}

#[test]
fn the_base_is_the_earlier_one_or_is_refused_until_it_is_let_go() {
    let project = project("[[set]]\nbase.version = '9.9.9'");
    earlier(&project, "candidate", |_, _| ());
    let version = |flags| {
        plan(&project, &format!("--builder azure {LIKE} {flags}"))["settings"]["base"]["version"]
            .take()
    };
    assert_eq!(version(""), "1.20260101.7");
    assert_eq!(version("--let-go base"), "9.9.9");
    project
        .vhd(&format!("plan {TARGET} --builder azure {LIKE}"))
        .exits(0, &["the workspace names another base"]);
    project
        .vhd(&format!("build {LIKE} --image-version today"))
        .exits(
            2,
            &[
                "Debian:debian-12:12-gen2:1.20260101.7",
                "--builder azure",
                "--let-go base",
            ],
        );
    assert_eq!(
        held(&project, &format!("{LIKE} --let-go base")),
        "jq openssl zlib-ng"
    );

    let (source, sum) = ("https://images.test/old.img", sha256("old"));
    earlier(&project, "local", |record, _| {
        record["base"] = json!({ "kind": "cloud-image", "source": source, "sha256": sum });
    });
    let image = &plan(&project, &format!("--builder qemu {LIKE}"))["settings"]["local"]["image"];
    assert_eq!(
        (&image["url"], &image["sha256"]),
        (&json!(source), &json!(sum))
    );
}

#[test]
fn downloads_that_have_moved_on_are_listed_together_and_can_be_let_go() {
    let server = Server::with_files(vec![("/tool", b"new".to_vec())]);
    let urls = ["/tool", "/gone"].map(|path| server.url(path));
    let other = tool(&urls[1]).replace("'tool'", "'other'");
    let project = project(&(tool(&urls[0]) + &other));
    earlier(&project, "local", |record, entries| {
        let used = |name, url, sha256| json!({ "name": name, "version": "1.0", "placement": "cache", "source": url, "sha256": sha256, "local": false });
        record["components"] = json!([
            used("tool", &urls[0], Value::Null),
            used("other", &urls[1], json!(sha256("other")))
        ]);
        // As after a build on Azure, only the SBOM knows what was downloaded.
        entries.push(json!({ "type": "application", "name": "tool", "version": "1.0", "purl": "pkg:generic/tool@1.0", "hashes": [{ "content": sha256("old") }] }));
    });
    project.vhd(&format!("fetch {LIKE}")).exits(
        1,
        &[
            "`tool` 1.0",
            &sha256("old"),
            "`other` 1.0",
            "404",
            "--let-go",
        ],
    );
    project.replace("vhdbuilder/vhd.toml", &other, "");
    let fetched = project.json(&format!("fetch {LIKE} --let-go tool"));
    assert_eq!(fetched[0]["components"][0]["sha256"], sha256("new"));
}

#[test]
fn records_that_are_incomplete_altered_or_of_another_target_are_refused() {
    let project = project("");
    let refuses = |flags: &str, phrase| {
        drop(
            project
                .vhd(&format!("fetch {LIKE} {flags}"))
                .exits(2, &[phrase]),
        )
    };
    refuses("", "there is no build at");
    earlier(&project, "local", |_, entries| {
        entries.push(package("a\nPin-Priority: 1", "1", "pkg:deb/debian/a@1"));
    });
    refuses("", "is not a package's `NAME=VERSION`");
    earlier(&project, "local", |_, _| ());
    refuses(
        "ubuntu-24.04-gen2",
        "no `--like` is a build of `ubuntu-24.04-gen2`",
    );
    refuses(LIKE, "given twice");
    refuses("--into 'earlier build'", "is not an empty folder");
    refuses(
        "--into kept --builder azure --let-go base",
        "nothing can be kept",
    );
    assert!(!project.path("kept").exists());

    let path = "earlier build/sbom.cdx.json";
    project.write(
        path,
        format!("\u{feff}{}", project.read(path).replace('\n', "\r\n")),
    );
    project.vhd(&format!("fetch {LIKE}")).succeeds();
    project.write("earlier build/kept.tsv", "format\t2\n");
    refuses("", "upgrade `vhd`");
    project.write(
        "earlier build/kept.tsv",
        "format\t1\nabsent\thttp://a.test/\n../x\thttp://b.test/\n",
    );
    refuses("", "kept.tsv:3");
    let list = format!("format\t1\n{}\thttp://a.test/index\n", sha256("index"));
    project.write("earlier build/kept.tsv", list);
    refuses(
        "",
        "lacks 1 of its downloads, such as that of http://a.test/index",
    );
    refuses("--into kept --let-go jq", "packages from two");
    project.replace(path, "1.6-2", "1.7-1");
    refuses("", "is not the one that the build wrote");
    fs_err::remove_file(project.path(path)).unwrap();
    refuses("", "is missing");
}

#[test]
fn the_lock_pins_packages_for_builders_of_that_base_and_says_what_floats() {
    let project = project("");
    let locked = format!("fetch {TARGET} --locked");
    project.vhd("lock").succeeds();
    let (unpinned, before) = (project.read(LOCK), plan(&project, "--builder qemu"));
    project.vhd(&format!("{locked} --builder azure")).exits(
        0,
        &[
            "does not pin the OS packages of",
            "does not pin the marketplace base of",
        ],
    );

    earlier(&project, "local", |_, _| ());
    let added = project.json("lock --packages 'earlier build'");
    assert_eq!(added["added"], json!(["the OS packages of debian-12-gen2"]));
    assert!(project.read(LOCK).contains("format = 2\n"));
    assert_eq!(held(&project, ""), "jq openssl zlib-ng");
    assert_eq!(held(&project, "--let-go jq"), "openssl zlib-ng");
    assert_ne!(
        plan(&project, "--builder qemu")["fingerprint"],
        before["fingerprint"]
    );
    assert_eq!(plan(&project, "--builder azure")["pins"], Value::Null);
    assert_eq!(project.vhd(&locked).succeeds().stderr, "");

    let project = project.committed();
    project.replace(LOCK, "jq=1.6-2", "jq=1.6-3");
    let changes = project.vhd("diff HEAD .").succeeds().stdout;
    assert!(
        changes.contains("pin of jq changed") && !changes.contains(".tsv"),
        "{changes}"
    );

    let project = project.with_toml("[[set]]\nlocal.bootstrap.suite = 'trixie'");
    project
        .build("--builder qemu")
        .exits(2, &["pins another base", "bookworm", "--let-go '*'"]);
    project.vhd("lock --packages none").succeeds();
    assert_eq!(project.read(LOCK), unpinned);
}

#[test]
fn a_snapshot_says_where_it_has_no_effect() {
    let project = project("");
    for target in [TARGET, "azurelinux-3-gen2", "ubuntu-24.04-gen2-arm64"] {
        project
            .vhd(&format!("lock {target} --apt-snapshot now"))
            .exits(2, &[&format!("has no effect on {target}")]);
    }
    assert!(!project.path(LOCK).exists());
    let said = project
        .vhd("lock --apt-snapshot now")
        .exits(0, &["no effect", TARGET]);
    assert!(!said.stderr.contains("ubuntu-24.04-gen2,"));
    project
        .build("--builder qemu")
        .exits(2, &["pins an apt snapshot, and its sources have none"]);
    let snapshot =
        |target| project.json(&format!("plan {target}"))["network"]["apt_snapshot"].is_string();
    assert!(snapshot("ubuntu-24.04-gen2") && !snapshot("azurelinux-3-gen2"));
}
