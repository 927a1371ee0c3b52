//! A root's layout, as umoci and a real registry take it. `machine_life` runs one.

use crate::support::images::ROOT;
use crate::support::registry::{Image, LOGIN, Registry, docker_config};
use crate::support::server::{Server, ok, response};
use crate::support::{Outcome, Project, VERSION, column, read_json};
use std::process::Command;

/// Those of the image that Flex Node's agent takes by default.
pub const FLEX_PACKAGES: [&str; 12] = [
    "systemd",
    "systemd-sysv",
    "dbus",
    "curl",
    "ca-certificates",
    "iproute2",
    "nftables",
    "iptables",
    "kmod",
    "udev",
    "procps",
    "wireguard-tools",
];

fn built(manifest: &str) -> Project {
    let project = Project::extending(manifest).cached();
    project
        .vhd(&format!("build {ROOT} --image-version {VERSION}"))
        .succeeds();
    project
}

fn shell(project: &Project, script: &str) -> Outcome {
    Outcome::of(
        Command::new("bash")
            .args(["-exc", script])
            .current_dir(project.path("")),
    )
}

#[test]
#[ignore = "needs root, Packer and umoci"]
fn slow_a_root_has_what_flex_node_expects_and_passes_its_test() {
    let project = built(
        "[[install]]\npackages = ['libcap2-bin']\n[[user]]\nname = 'agent'\n\
         [[step]]\nname = 'able'\nrun = 'install -o agent /bin/true /opt/able && setcap cap_net_raw=ep /opt/able'",
    );
    let folder = format!("out/{ROOT}/{VERSION}");
    let sbom = read_json(project.path(&format!("{folder}/sbom.cdx.json")));
    let packages = column(&sbom["components"], "name");
    assert!(
        FLEX_PACKAGES.iter().all(|it| packages.contains(it)),
        "{packages:?}"
    );
    let unwanted = [
        "linux-image",
        "grub",
        "shim",
        "cloud-init",
        "waagent",
        "initramfs",
    ];
    assert!(
        !packages
            .iter()
            .any(|name| unwanted.iter().any(|it| name.starts_with(it))),
        "{packages:?}"
    );
    // Its agent unpacks in the rootless mode, and takes `latest` unless it is given a tag.
    let script = format!(
        "umoci raw unpack --rootless --image {folder}/{ROOT}.oci:latest flex\n\
         cmp flex/opt/azure/containers/image-bom.json {folder}/image-bom.json\n\
         grep -x IMAGE_VERSION={VERSION} flex/opt/azure/containers/image-version\n\
         test -x flex/usr/lib/systemd/systemd -a -f flex/etc/machine-id -a ! -s flex/etc/machine-id -a ! -L flex/etc/resolv.conf\n\
         umoci stat --image {folder}/{ROOT}.oci:{VERSION}"
    );
    shell(&project, &script).succeeds();

    let again = project
        .vhd(&format!("build {ROOT} --image-version {VERSION}"))
        .succeeds();
    assert!(again.stderr.contains("up to date"), "{}", again.stderr);
    let tested = project.json(&format!("test {folder}/{ROOT}.oci"));
    let checks = column(&tested["checks"], "name");
    assert!(
        ["disk", "generalized", "declared", "images", "units"]
            .iter()
            .all(|it| checks.contains(it))
    );
    let said = project.vhd(&format!(
        "shell {folder} -- sh -c 'stat -c %U /opt/able; getcap /opt/able'"
    ));
    assert_eq!(said.succeeds().stdout, "agent\n/opt/able cap_net_raw=ep\n");
    let ports = shlex::try_quote(include_str!("../../fixtures/node/host-ports.sh")).unwrap();
    project
        .vhd(&format!("shell {folder} -- bash -c {ports}"))
        .succeeds();
    project
        .vhd(&format!("test {folder} --join"))
        .exits(2, &["`vhd machine start`"]);
    project.write("pool.toml", "format = 1\nbase.kubernetes_version = '1.34'");
    let bake = format!("build {ROOT} --pis pool.toml --from {folder}");
    project.vhd(&bake).exits(2, &["cannot be pre-provisioned"]);
}

#[test]
#[ignore = "needs root, Packer and umoci"]
fn slow_a_root_that_would_meddle_with_its_host_fails_its_build() {
    let project = Project::extending("[[install]]\npackages = ['chrony']").cached();
    project
        .vhd(&format!("build {ROOT} --image-version {VERSION}"))
        .exits(1, &["chrony.service is enabled"]);
}

#[test]
#[ignore = "needs root, Packer, umoci and a registry"]
fn slow_a_root_is_pushed_once_and_never_over_another() {
    let (project, registry) = (built(""), Registry::start(true));
    let to = |place: &str| format!("publish out/{ROOT} --allow-substitutes --registry {place}");
    let repository = format!("{}/nodes/root", registry.address);
    project
        .vhd(&format!("publish out/{ROOT}"))
        .exits(2, &["pass `--registry"]);
    project
        .vhd(&format!("publish out/{ROOT} --registry {repository}"))
        .exits(2, &["is a local file"]);
    for wrong in ["team/root", "r.test/Upper", "r.test"] {
        project
            .vhd(&to(wrong))
            .exits(2, &["no place in a registry"]);
    }
    let logins = project.path("docker");
    let project = project.env("DOCKER_CONFIG", logins.to_str().unwrap());
    project.vhd(&to(&repository)).exits(1, &["docker login"]);
    project.write("docker/config.json", docker_config(&registry.address));

    let index = read_json(project.path(&format!("out/{ROOT}/{VERSION}/{ROOT}.oci/index.json")));
    let digest = index["manifests"][0]["digest"].as_str().unwrap();
    assert_eq!(
        project.json(&to(&repository))["id"],
        format!("{repository}:{VERSION}@{digest}")
    );
    project
        .vhd(&to(&repository))
        .exits(0, &["published already"]);
    let taken = registry.push("nodes/root", "taken", &Image::new("other", &["amd64"]));
    project
        .vhd(&to(&taken))
        .exits(1, &["is another image already"]);

    // As the distribution project's token scheme has it: each refusal names the scope that is lacking.
    let tokens = Server::start(|target, head| {
        let host = head
            .lines()
            .find_map(|line| line.strip_prefix("host: "))
            .unwrap();
        let scope = if head.starts_with("PUT") {
            "push"
        } else {
            "pull"
        };
        match target.strip_prefix("/token?scope=repository%3Aroot%3A") {
            Some(scope) if head.contains(LOGIN) => ok(format!(r#"{{"token":"may-{scope}"}}"#)),
            _ if !head.contains(&format!("Bearer may-{scope}")) => {
                let challenge = format!(
                    "Bearer realm=\"http://{host}/token\",scope=\"repository:root:{scope}\""
                );
                response(
                    "401 Unauthorized",
                    &format!("WWW-Authenticate: {challenge}\r\n"),
                    "",
                )
            }
            _ if head.starts_with("HEAD") => ok(""),
            _ if head.starts_with("GET") => response("404 Not Found", "", ""),
            _ => response("201 Created", "", ""),
        }
    });
    project.write("docker/config.json", docker_config(tokens.address));
    project
        .vhd(&to(&format!("{}/root", tokens.address)))
        .succeeds();
    assert!(
        tokens
            .requests()
            .last()
            .unwrap()
            .contains("Bearer may-push")
    );

    shell(
        &project,
        &format!("echo >>$(ls -S out/{ROOT}/*/*.oci/blobs/sha256/* | head -n 1)"),
    )
    .succeeds();
    project
        .vhd(&to(&format!("{repository}:changed")))
        .exits(1, &["has changed since it was built"]);
}
