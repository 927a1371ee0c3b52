//! Components on a real image, from real servers on loopback.

use crate::support::images::TARGET;
use crate::support::registry::{Image, LOGIN, Registry, docker_config};
use crate::support::server::{Server, archive, sha256};
use crate::support::{Outcome, Project, VERSION, column, read_json};
use serde_json::json;
use std::process::Command;

const CA: &str = "/usr/local/share/ca-certificates/vhd-0.crt";
const SOURCE: &str = "/etc/apt/sources.list.d/vendor.list.disabled";
/// As on a slow disk, containerd does not get round to collecting its garbage.
const PUT_OFF_COLLECTION: &str = r#"
mkdir /etc/systemd/system/containerd.service.d
printf '%s\n' '[Service]' ExecStart= 'ExecStart=containerd --config /etc/lazy.toml' \
    >/etc/systemd/system/containerd.service.d/lazy.conf
printf '%s\n' 'version = 2' 'plugins."io.containerd.gc.v1.scheduler".startup_delay = "1h"' >/etc/lazy.toml
"#;

fn run(project: &Project, line: &str) -> String {
    let words = shlex::split(line).unwrap();
    let mut command = Command::new(&words[0]);
    Outcome::of(command.args(&words[1..]).current_dir(project.path("")))
        .succeeds()
        .stdout
}

fn debian_package() -> Vec<u8> {
    let control = "Package: vendor-agent\nVersion: 1.0-1\nArchitecture: all\nMaintainer: none\nDescription: a test\n";
    let tree = Project::empty()
        .file("root/DEBIAN/control", control)
        .file("root/usr/share/agent", "agent");
    run(&tree, "dpkg-deb --root-owner-group --build root agent.deb");
    std::fs::read(tree.path("agent.deb")).unwrap()
}

fn manifest(files: &Server, images: &[String], artifact: &str) -> String {
    format!(
        r#"
        [network]
        ca_certificates = ["ca.pem"]
        mirrors = {{ "https://vendor.test/apt" = "https://mirror.test/vendor" }}
        [[component]]
        image = {images:?}
        [[component]]
        name = "agent"
        version = "1.0"
        url = "{files}/agent.deb?sig=hunter22"
        placement = "install"
        [[component]]
        name = "plugins"
        version = "2"
        url = "{files}/plugins.tar"
        placement = "unpack"
        directory = "/opt/my plugins/${{version}}"
        [[component]]
        name = "node-tools"
        version = "v3.1.0"
        url = "{artifact}"
        placement = "binary"
        programs = ["one", "two"]
        directory = "/opt/bin"
        [[component]]
        name = "hello"
        version = "2.10"
        placement = "cache"
        directory = "/opt/hello"
        [[file]]
        from = "vendor.list"
        to = "{SOURCE}"
        stage = "os"
        [[step]]
        name = "company-network-is-in-place"
        run = "grep -qF \"$(sed -n 2p {CA})\" /etc/ssl/certs/ca-certificates.crt; grep -q mirror.test/vendor/os {SOURCE}"
        before = "repositories"
        [[step]]
        name = "put-off-collection"
        run = '''{PUT_OFF_COLLECTION}'''
        before = "components"
        "#,
        files = files.url(""),
    )
}

#[test]
#[ignore = "needs root, packer, docker-registry, syft and check-jsonschema"]
fn slow_what_the_servers_gave_is_on_the_image_and_in_its_records_also_offline() {
    let (open, private) = (Registry::start(false), Registry::start(true));
    let (multi, secret) = (
        Image::new("multi", &["arm64", "amd64"]),
        Image::new("secret", &["amd64"]),
    );
    let images = [
        open.push("team/multi", "1.0", &multi),
        private.push("secret", "v2", &secret),
    ];
    let tools = archive(&[("bin/one", b"1"), ("bin/two", b"2")]);
    let artifact = open.push("tools", "v3.1.0", &Image::artifact("tools.tar", &tools));
    let (package, plugins) = (debian_package(), archive(&[("bridge", b"bridge")]));
    let files = Server::with_files(vec![
        ("/agent.deb", package.clone()),
        ("/plugins.tar", plugins),
    ]);
    let source = "deb https://vendor.test/apt/os stable main\n";
    let project = Project::extending(&manifest(&files, &images, &artifact))
        .file(".docker/config.json", docker_config(&private.address))
        .env("DOCKER_CONFIG", ".docker")
        .file("vendor.list", source)
        .with_base();
    run(
        &project,
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=company -keyout ca.key -out ca.pem",
    );

    let flags = "--builder nspawn --no-cache --overwrite";
    project.build(flags).succeeds();
    let disk = project.disk();
    assert_eq!(disk.text("/usr/share/agent"), "agent");
    assert_eq!(disk.text("/opt/my plugins/2/bridge"), "bridge");
    assert_eq!(disk.text("/opt/bin/two-3.1.0"), "2");
    assert!(disk.has("/opt/bin/kubelet-1.34.3") && disk.has("/opt/cni/bin/bridge"));
    assert_eq!(disk.text(SOURCE), source);
    let company = project.read("ca.pem").lines().nth(1).unwrap().to_owned();
    assert!(
        !disk.has(CA)
            && !disk
                .text("/etc/ssl/certs/ca-certificates.crt")
                .contains(&company)
    );
    check_containerd(
        &project,
        &[(&images[0], multi.digest()), (&images[1], secret.digest())],
    );
    check_records(&project, &multi.digest());
    let size = &project.record()["size"];
    for (name, bytes) in [("agent", 4096), ("plugins", 8192), ("node-tools", 8192)] {
        assert_eq!(size["components"][name], bytes, "{name}");
    }
    // Its index, and for this machine a manifest, a config and a layer.
    assert!(size["images"][&images[0]].as_u64() >= Some(4 * 4096));
    let provenance = std::fs::read_to_string(project.output("provenance.intoto.json")).unwrap();
    assert!(provenance.contains(&format!("\"{}\"", files.url("/agent.deb"))));

    let records = || {
        ["image-bom.json", "sbom.cdx.json", "release-notes.txt"]
            .map(|name| std::fs::read(project.output(name)).unwrap())
    };
    let online = records();
    drop((open, private, files));
    project.build(&format!("{flags} --offline")).succeeds();
    assert!(records() == online, "the offline build's records differ");

    project.write(
        &format!(".cache/downloads/sha256/{}", sha256(package)),
        "tampered",
    );
    project
        .build(&format!("{flags} --offline"))
        .exits(1, &["`agent` 1.0", "does not have its SHA-256"]);
}

fn check_containerd(project: &Project, expected: &[(&String, String)]) {
    let list = "sh -c 'systemctl start containerd && ctr --namespace k8s.io images list'";
    let listed = project
        .vhd(&format!(
            "shell --builder nspawn out/{TARGET}/{VERSION} -- {list}"
        ))
        .succeeds()
        .stdout;
    let line_of = |name: &str| {
        listed
            .lines()
            .find(|line| line.starts_with(&format!("{name} ")))
            .expect(&listed)
    };
    let bom = read_json(project.output("image-bom.json"))["imageBom"].clone();
    let entries = bom.as_array().unwrap();
    assert_eq!(entries.len(), expected.len() + 1, "{bom:#}");
    for (name, digest) in expected {
        let entry = entries
            .iter()
            .find(|entry| entry["repoTags"] == json!([name]))
            .unwrap();
        assert_eq!(entry["repoDigests"], json!([digest]));
        assert!(
            line_of(name).contains(digest)
                && line_of(name).contains(entry["size"].as_str().unwrap()),
            "{listed}{bom:#}"
        );
    }
    let pause = project.disk().text("/opt/azure/containers/sandbox-image");
    assert!(line_of(pause.trim()).contains("pinned=pinned"));
    assert_eq!(listed.matches("pinned=pinned").count(), 2, "{listed}");

    // No image refers to the `index.json` of its own import.
    let disk = project.disk();
    let blobs = "/var/lib/containerd/io.containerd.content.v1.content/blobs/sha256";
    for blob in disk.0.read_dir(blobs).unwrap() {
        let text = disk.0.read_to_string(&blob.unwrap().path());
        let text = text.unwrap_or_default();
        assert!(!text.contains("io.containerd.image.name"), "{text}");
    }
}

fn check_records(project: &Project, digest: &str) {
    let record = project.record();
    let local = record["components"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|c| c["local"] == true);
    assert_eq!(
        column(&local.cloned().collect(), "name"),
        ["kubelet", "pause"]
    );
    assert!(!record["hosts"].as_array().unwrap().is_empty());
    for name in ["build.json", "build.log", "sbom.cdx.json"] {
        let text = std::fs::read_to_string(project.output(name)).unwrap();
        assert!(
            !text.contains("hunter22") && !text.contains(LOGIN),
            "{name}"
        );
    }
    let notes = std::fs::read_to_string(project.output("release-notes.txt")).unwrap();
    assert!(
        notes.contains("  - agent version 1.0-1\n") && notes.contains("  - hello version 2.10\n")
    );

    let sbom = format!("out/{TARGET}/{VERSION}/sbom.cdx.json");
    let schemas = std::env::var("VHD_TEST_CYCLONEDX_SCHEMAS").expect("VHD_TEST_CYCLONEDX_SCHEMAS");
    let schema = format!("{schemas}/bom-1.6.SNAPSHOT.schema.json");
    run(
        project,
        &format!("check-jsonschema --schemafile '{schema}' --base-uri 'file://{schema}' {sbom}"),
    );
    let read = run(project, &format!("syft convert {sbom} --output purls"));
    for purl in [
        "pkg:deb/debian/vendor-agent@1.0-1?arch=all&distro=debian-12",
        "pkg:generic/kubelet@1.34.3",
    ] {
        assert!(read.contains(purl), "no {purl} in {read}");
    }
    assert!(
        project
            .read(&sbom)
            .contains(&format!("pkg:oci/multi@{digest}"))
    );
}

#[test]
#[ignore = "needs root and packer"]
fn a_refused_host_is_named() {
    let server = Server::with_files(Vec::new());
    let script = format!("no_proxy= NO_PROXY= curl --fail {}", server.url("/"));
    let project = Project::bare(&format!("[[step]]\nname = 'download'\nrun = '{script}'"));
    let refusal = format!("`{}` is not an allowed host", server.address);
    project
        .build("--builder nspawn")
        .exits(1, &["download", &refusal]);
    assert!(server.requests().is_empty());
}

/// Builtin's installer on the bare base, with one component, and then `script`.
fn with_one_component(script: &str) -> Project {
    let manifest = format!(
        "[[file]]\nfrom = 'lib'\nto = '/var/lib/vhd-build/lib'\n\
         [[component]]\nname = 'tool'\nversion = '1'\npath = 'tool'\nplacement = 'binary'\ndirectory = '/opt'\n\
         [[step]]\nname = 'components'\nscript = 'install.sh'\ncomponents = true\n\
         [[step]]\nname = 'then'\nrun = '{script}'\n"
    );
    let own = |name: &str| {
        std::fs::read(crate::support::repository(&format!(
            "vhdbuilder/components/{name}"
        )))
        .unwrap()
    };
    Project::bare(&manifest)
        .file("tool", "tool")
        .file("install.sh", own("install.sh"))
        .file("lib/download.sh", own("download.sh"))
        .file("lib/item.sh", own("item.sh"))
        .file("lib/images.sh", own("images.sh"))
        .file("lib/disk-space.sh", own("disk-space.sh"))
        .file("lib/packages.sh", "")
}

#[test]
#[ignore = "needs root, packer and docker-registry"]
fn kubelet_finds_an_image_by_its_tag_its_digest_or_both_however_it_was_cached() {
    let registry = Registry::start(false);
    let push = |name: &str| {
        let image = Image::new(name, &["arm64", "amd64"]);
        let long = format!("{}/{name}", "team".repeat(20));
        (registry.push(&long, "1", &image), image.digest())
    };
    let ((by_tag, first), (by_both, second)) = (push("one"), push("two"));
    let manifest = format!("[[component]]\nimage = ['{by_tag}', '{by_both}@{second}']");
    let project = Project::extending(&manifest).cached();
    project.build("--builder nspawn").succeeds();
    let bom = read_json(project.output("image-bom.json")).to_string();
    let mut names = Vec::new();
    for (tagged, digest) in [(&by_tag, first), (&by_both, second)] {
        assert!(bom.contains(&json!([tagged]).to_string()), "{bom}");
        let bare = tagged.strip_suffix(":1").unwrap();
        names.extend([
            tagged.clone(),
            format!("{tagged}@{digest}"),
            format!("{bare}@{digest}"),
        ]);
    }
    names.push(format!("{by_tag}0"));
    let mut shell = project.command(&format!(
        "shell --builder nspawn out/{TARGET}/{VERSION} -- bash"
    ));
    let ask = format!(
        "systemctl start containerd\nfor name in {}; do cri_image $name; done",
        names.join(" ")
    );
    let library = fs_err::read_to_string(crate::support::repository("parts/linux/node/lib/cri.sh"));
    project.write("ask", library.unwrap() + &ask);
    shell.stdin(std::fs::File::open(project.path("ask")).unwrap());
    assert_eq!(
        Outcome::of(&mut shell).succeeds().stdout,
        "present\n".repeat(6) + "absent\n"
    );
}

#[test]
#[ignore = "needs root and packer"]
fn a_planned_component_that_the_image_lacks_fails_the_build() {
    let outcome = with_one_component("rm /opt/tool-1").build("--builder nspawn");
    outcome.exits(1, &["lacks planned components", "tool 1: /opt/tool-1"]);
}

#[test]
#[ignore = "needs root and packer"]
fn a_full_disk_fails_the_build_and_names_what_fills_it() {
    let fill = "fallocate --length $(($(df -k --output=avail / | tail -n 1) - 9000))K /opt/ballast";
    let outcome = with_one_component(fill).build("--builder nspawn");
    outcome.exits(1, &["% full", "Largest: /opt/ballast"]);
}
