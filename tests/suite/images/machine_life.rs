//! The life of `vhd machine` on one host, which is a QEMU guest.

use crate::support::control_plane::{ControlPlane, TOKEN, eventually};
use crate::support::images::ROOT;
use crate::support::machine_host::Host;
use crate::support::registry::{Image, Registry};
use crate::support::{Outcome, Project, column};
use serde_json::Value;
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

const NODE: &str = "edge-1";
const VERSIONS: [&str; 3] = ["202601.01.0", "202601.02.0", "202601.03.0"];
/// Its kubelet is healthy, but can make no pod. It also sets something that the others do not.
const BROKEN: &str = "[[step]]\nname = 'break'\nrun = 'echo nonsense >/opt/azure/containers/containerd/bridge.conflist.template'\n\
                      [[file]]\ncontent = 'vm.swappiness = 7'\nto = '/etc/sysctl.d/70-broken.conf'\n";
/// All that a machine could leave behind. The journal and the logins are the test's own doing.
/// The kernel works `reserve_kbytes` and `threads-max` out anew at each boot.
const HOST_STATE: &str = "find /etc /opt /root /srv /tmp /usr/local /var -xdev -path /var/log/journal -prune -o \
    -path '*/systemd-private-*' -prune -o -path '/var/lib/systemd/timers/*' -o -printf '%p %m %l\\n'; \
    find /etc -type f -exec cksum {} +; ip -brief link; ip route; nft --stateless list ruleset; cut -d' ' -f2,3 /proc/mounts | grep -v '^/run/\\|^/proc/\\|^/sys/'; \
    sysctl --all | grep -v 'random\\|reserve_kbytes\\|threads-max\\|ns_last_pid\\|-nr\\|-state\\|pty.nr\\|fastopen_key\\|netfilter\\|nf_conntrack\\|^user\\.\\|^fs.quota\\|perf_event_max'; \
    ls /sys/module | grep -x 'br_netfilter\\|overlay'; systemctl list-units --all --plain --no-legend 'vhd*' 'systemd-nspawn@*'";

struct Scene {
    host: Host,
    cluster: ControlPlane,
}

fn build(manifest: &str, version: &str, given: &Project) {
    let out = given.path("out");
    let build = format!(
        "build {ROOT} --image-version {version} --out '{}'",
        out.display()
    );
    Project::extending(manifest).cached().vhd(&build).succeeds();
}

fn root(index: usize) -> String {
    format!("out/{ROOT}/{}", VERSIONS[index])
}

/// Its entries aim at the host's `/etc`, through a link and through `..`.
fn stray_root() -> Image {
    let mut layer = tar::Builder::new(Vec::new());
    let header = |kind| {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_mode(0o644);
        header
    };
    layer
        .append_link(&mut header(tar::EntryType::Symlink), "link", "/etc")
        .unwrap();
    for path in ["link/stray", "../../../../etc/stray"] {
        let mut header = header(tar::EntryType::Regular);
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_cksum();
        layer.append(&header, &[][..]).unwrap();
    }
    Image::root(
        layer.into_inner().unwrap(),
        "amd64",
        include_str!("../../fixtures/root-label.json"),
    )
}

impl Scene {
    fn machine(&self, line: &str) -> Outcome {
        let outcome = self.host.run(&format!("vhd machine {line}"));
        eprintln!("$ vhd machine {line}\n{}{}", outcome.stderr, outcome.stdout);
        outcome
    }

    fn json(&self, line: &str, code: i32) -> Value {
        serde_json::from_str(
            &self
                .machine(&format!("{line} --format json"))
                .exits(code, &[])
                .stdout,
        )
        .unwrap()
    }

    fn host_state(&self) -> BTreeSet<String> {
        let said = self.host.run(HOST_STATE).succeeds().stdout;
        said.lines().map(str::to_owned).collect()
    }

    #[track_caller]
    fn assert_host_is(&self, before: &BTreeSet<String>) {
        let after = self.host_state();
        assert_eq!(Vec::from_iter(after.symmetric_difference(before)), [""; 0]);
    }

    fn in_side(&self, side: &str, path: &str) -> String {
        self.host
            .run(&format!("chroot /var/lib/machines/{side} cat {path}"))
            .succeeds()
            .stdout
    }

    /// What must outlast an upgrade.
    fn identity(&self, side: &str) -> [String; 4] {
        let node = self.cluster.get(&format!("node/{NODE}"));
        [
            node["metadata"]["uid"].to_string(),
            node["status"]["nodeInfo"]["machineID"].to_string(),
            self.in_side(side, "/var/lib/kubelet/pki/kubelet-client-current.pem"),
            self.cluster.get("csr")["items"]
                .as_array()
                .unwrap()
                .len()
                .to_string(),
        ]
    }

    /// Without a command that could mend anything, `side` alone is there, and runs a new pod.
    #[track_caller]
    fn assert_settles_on(&self, side: &str, pod: &str) {
        let is_alone =
            "[ $(ls /var/lib/machines /var/lib/vhd-machine/kube?.json | grep -c kube) = 2 ]";
        eventually("settled host", || {
            self.host
                .run(&format!("{is_alone} && vhd machine status"))
                .code
                == Some(0)
        });
        assert_eq!(self.json("status", 0)["side"], side);
        let image = self.in_side(side, "/opt/azure/containers/sandbox-image");
        self.cluster.run_pod(pod, NODE, image.trim());
    }

    /// Returns while the upgrade is at `task`.
    fn upgrade_until(&self, task: &str) -> Child {
        let mut upgrade = self
            .host
            .command(&format!("vhd machine upgrade {} pool.toml", root(0)));
        let mut upgrade = upgrade.stderr(Stdio::piped()).spawn().unwrap();
        let mut said = BufReader::new(upgrade.stderr.as_mut().unwrap()).lines();
        assert!(
            said.any(|line| line.unwrap().ends_with(task)),
            "no `{task}`"
        );
        upgrade
    }
}

#[test]
#[ignore = "needs root, QEMU, a registry and a control plane"]
fn slow_a_machine_joins_upgrades_outlasts_failures_and_leaves_no_trace() {
    let (given, registry) = (Project::empty(), Registry::start(false));
    for (manifest, version) in ["", "", BROKEN].into_iter().zip(VERSIONS) {
        build(manifest, version, &given);
    }
    let publish = format!(
        "publish {} --allow-substitutes --registry {}/node",
        root(0),
        registry.address
    );
    let first = given.json(&publish)["id"].as_str().unwrap().to_owned();
    let cluster = ControlPlane::start();
    let config = format!(
        "format = 1\ntimeout_minutes = 30\nbase.kubernetes_version = '1.34'\n\
         cluster = {{ server = 'https://127.0.0.1:{}', ca = 'ca.pem' }}\n",
        cluster.port
    );
    stray_root().write_layout(&given.path("stray"));
    given.write("ca.pem", cluster.ca());
    given.write("pool.toml", &config);
    given.write("fewer.toml", format!("{config}node.kubelet.maxPods = 17\n"));
    given.write("renamed.toml", format!("{config}node.name = 'other'\n"));
    let registry_port = registry
        .address
        .rsplit(':')
        .next()
        .unwrap()
        .parse()
        .unwrap();
    let host = Host::boot(&given.path(""), &[cluster.port, registry_port]);
    let mut scene = Scene { host, cluster };
    let start = format!("BOOTSTRAP_TOKEN={TOKEN} vhd machine start {first} pool.toml");

    // The host's own things, some of them with the names that a node uses.
    let own = "nft add table ip nat && nft add chain ip nat CNI-OWN && nft add table inet own && \
               mkdir -p /var/lib/machines/other && systemctl is-system-running --wait";
    scene.host.run(own).succeeds();
    // At midnight the host's own timers would write to it.
    let no_timers = "systemctl mask --now $(systemctl list-units --plain --no-legend '*.timer' | cut -d' ' -f1)";
    scene.host.run(no_timers).succeeds();
    let before = scene.host_state();
    let unfit = "mkdir /var/lib/machines/kube2 && fallocate -l 8M /swap && chmod 600 /swap && mkswap /swap && swapon /swap";
    scene
        .host
        .run(&format!("{unfit} && {start}"))
        .exits(2, &["swapoff", "`/var/lib/machines/kube2` is not"]);
    scene.machine("reset").succeeds();
    scene
        .host
        .run("swapoff /swap && rm /swap && rmdir /var/lib/machines/kube2")
        .succeeds();
    scene
        .machine(&format!("upgrade {first} pool.toml"))
        .exits(2, &["no machine"]);
    scene.assert_host_is(&before);

    let started = scene.host.run(&format!("{start} --format json")).succeeds();
    eprintln!("{}", started.stdout);
    scene.assert_settles_on("kube1", "first");
    scene.host.run(&start).succeeds();
    scene
        .host
        .run("nft list ruleset | grep 168.63.129.16")
        .succeeds();
    let secret = &TOKEN[7..];
    let leaks = format!(
        "cat /var/log/vhd-machine.log /var/lib/vhd-machine/*.json <(journalctl) | grep {secret}"
    );
    scene.host.run(&leaks).exits(1, &[]);
    let identity = scene.identity("kube1");
    let first_container =
        scene.cluster.get("pod/first")["status"]["containerStatuses"][0]["containerID"].take();

    scene
        .machine(&format!(
            "status --image {} --node-config pool.toml",
            root(0)
        ))
        .succeeds();
    let drifted = scene.json(
        &format!("status --image {} --node-config fewer.toml", root(1)),
        1,
    );
    assert_eq!(
        column(&drifted["drift"], "name"),
        [ROOT, "node.kubelet.maxPods"]
    );
    scene
        .machine(&format!("start {} pool.toml", root(1)))
        .exits(2, &["`vhd machine upgrade`"]);
    scene
        .machine(&format!("upgrade {} renamed.toml", root(1)))
        .exits(2, &["cannot make it `other`"]);

    scene
        .machine("upgrade stray pool.toml")
        .exits(1, &["apply the node config", "kube1 was never stopped"]);
    scene.host.run("test ! -e /etc/stray").succeeds();

    // Months later, the token is long gone.
    scene
        .cluster
        .kubectl("-n kube-system delete secret bootstrap-token-abcdef")
        .succeeds();
    let layout = format!("oci-layout:///given/{}/{ROOT}.oci:{}", root(1), VERSIONS[1]);
    let upgraded = scene.json(&format!("upgrade {layout} fewer.toml"), 0);
    assert!(upgraded["down_seconds"].is_number());
    scene.assert_settles_on("kube2", "upgraded");
    assert_eq!(scene.identity("kube2"), identity);
    assert!(
        scene
            .in_side("kube2", "/opt/azure/containers/image-version")
            .contains(VERSIONS[1])
    );
    assert_eq!(
        scene.cluster.get(&format!("node/{NODE}"))["status"]["capacity"]["pods"],
        "17"
    );
    eventually("first pod on the new side", || {
        let container = &scene.cluster.get("pod/first")["status"]["containerStatuses"][0];
        container["containerID"] != first_container && container["ready"] == true
    });
    assert_eq!(
        scene.json(&format!("upgrade {} fewer.toml", root(1)), 0)["side"],
        "kube2"
    );

    let patience = (upgraded["down_seconds"].as_f64().unwrap() * 2.0) as u32;
    let broken = scene.machine(&format!(
        "upgrade {} pool.toml --timeout {patience}",
        root(2)
    ));
    broken.exits(1, &["the Node is not ready", "kube2 is back"]);
    scene.assert_settles_on("kube2", "rolled-back");
    assert_eq!(scene.host.run("sysctl -n vm.swappiness").stdout, "60\n");

    for (task, pod) in [
        ("unpack into kube1", "killed-early"),
        ("provision", "killed"),
    ] {
        let mut upgrade = scene.upgrade_until(task);
        scene.host.run("pkill -KILL -x vhd").succeeds();
        upgrade.wait().unwrap();
        scene.assert_settles_on("kube2", pod);
    }
    let mut upgrade = scene.upgrade_until("provision");
    scene.host.cut_the_power();
    upgrade.wait().unwrap();
    scene.host.run(own).succeeds();
    scene.assert_settles_on("kube2", "power-cut");
    assert_eq!(scene.identity("kube2"), identity);

    assert_eq!(scene.json("reset", 0)["removed"], true);
    scene.assert_host_is(&before);
    assert_eq!(scene.json("status", 1)["side"], Value::Null);

    // The token is refused now.
    scene
        .host
        .run(&start)
        .exits(1, &["refuses the bootstrap token", "the host is as it was"]);
    scene.host.run("rm /var/log/vhd-machine.log").succeeds();
    scene.assert_host_is(&before);
}
