//! Makes a node of a guest, from the very data that `vhd node` writes, and runs a pod on it.

use super::cluster::{Cluster, POD_CIDR};
use super::service;
use super::{Joining, Outcome};
use crate::builder::local::guest::Guest;
use crate::builder::local::login::NODE_HOST_NAME;
use crate::builder::requirements::{self, Lack};
use crate::host::files::Staging;
use crate::host::process::{self, Child, Program};
use crate::host::random_hex;
use crate::image::record::Record;
use crate::node::Provisioning;
use crate::node::config::{self, NetworkPlugin, NodeConfig};
use crate::node::fields::{ClientSecret, KubernetesVersion, ServerUrl};
use crate::node::hotfix::Hotfix;
use crate::plan::Plan;
use crate::report::progress::Progress;
use crate::report::{self, Problem};
use crate::workspace::content::Content;
use crate::workspace::node::ProvisionerEntry;
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// On the guest's loopback, tunnelled to the host's.
const GUEST_PORT: u16 = 6443;
const READY_SECONDS: u32 = 600;

pub struct Join {
    cluster: Cluster,
    pub provisioning: Provisioning,
    pub provisioner: ProvisionerEntry,
    cluster_script: Option<Content>,
    node: String,
    is_baked: bool,
    is_from_service: bool,
    /// Of the workspace's mirrors on the host's loopback, which a build's guest reaches too.
    mirror_ports: BTreeSet<u16>,
}

pub fn lacks() -> Vec<Lack> {
    let kubernetes = "micromamba install -c conda-forge kubernetes";
    let programs = [
        ("openssl", "sudo apt-get install openssl"),
        ("etcd", "sudo apt-get install etcd-server"),
        ("kube-apiserver", kubernetes),
        ("kube-controller-manager", kubernetes),
        ("kubectl", kubernetes),
    ];
    programs
        .iter()
        .filter_map(|(name, remedy)| requirements::program(name, remedy))
        .collect()
}

impl Join {
    /// Without a config, the node has what was baked, the image's one version, or the control plane's.
    pub fn prepare(
        record: &Record,
        plan: &Plan,
        joining: Joining,
        hotfix: Option<&Hotfix>,
    ) -> Result<Self> {
        let mut config = match (joining.config, &record.pis) {
            (Some(config), _) => config,
            (None, Some(pis)) => NodeConfig::with_base(serde_json::from_value(pis.base.clone())?),
            (None, None) => {
                let own = record.kubernetes_version.clone().map(KubernetesVersion);
                let version = own.map_or_else(control_plane_version, Ok)?;
                NodeConfig::with_base(serde_json::from_value(
                    json!({ "kubernetes_version": version }),
                )?)
            }
        };
        config.require_components(plan, &record.component_versions())?;
        if config.base.network_plugin == NetworkPlugin::None {
            let problem =
                Problem::new("a node with `network_plugin = \"none\"` cannot become ready here");
            return Err(problem
                .help("the test's cluster installs no network; test with \"bridge\"")
                .into());
        }
        if plan.provisioner.entry.pod_image.is_none() {
            let problem = plan.provisioner.problem("names no image to run as a pod");
            return Err(problem.help("`--join` needs `pod_image`").into());
        }
        let cluster = Cluster::start()?;
        config.cluster = Some(config::Cluster {
            server: ServerUrl(server_for_guests()),
            ca: cluster.ca.clone(),
            dns: config.cluster.and_then(|named| named.dns),
            pod_cidrs: Some(vec![POD_CIDR.parse()?]),
        });
        // Nothing here can reach Azure, so no real secret is needed.
        let principal = config
            .azure
            .as_ref()
            .and_then(|it| it.service_principal.as_ref());
        let secret = principal
            .map(|_| random_hex(32).map(ClientSecret))
            .transpose()?;
        Ok(Self {
            provisioning: match &joining.service {
                Some(service) => service.ask(&plan.network, &cluster)?,
                None => Provisioning::new(plan, &config, &cluster.token, secret.as_ref(), hotfix)?,
            },
            mirror_ports: plan.network.forwarded_ports(),
            is_from_service: joining.service.is_some(),
            cluster_script: plan.provisioner.cluster_script.clone(),
            node: config
                .node
                .name
                .map_or(NODE_HOST_NAME.to_owned(), |name| name.0),
            provisioner: plan.provisioner.entry.clone(),
            is_baked: record.pis.is_some(),
            cluster,
        })
    }

    pub fn admit_nodes(&mut self) -> Result<()> {
        self.cluster.admit_nodes()
    }

    /// Makes the cluster ready for this provisioner, and reachable from `guest` while the result is held.
    pub fn open_cluster(&self, guest: &Guest) -> Result<Child> {
        let tunnel = self.tunnel(guest)?;
        if let Some(script) = self.cluster_script.as_ref().and_then(Content::text) {
            let server = server_for_guests();
            let variables = [
                ("ADMIN_KUBECONFIG", &self.cluster.kubeconfig_for(&server)),
                ("CLUSTER_SERVER", &server),
                ("BOOTSTRAP_TOKEN", &self.cluster.token.0),
            ];
            let mut commands = format!(
                "until (: </dev/tcp/127.0.0.1/{GUEST_PORT}) 2>&- || ((SECONDS > 60)); do sleep 0.2; done\n"
            );
            for (name, value) in variables {
                commands += &format!("export {name}={}\n", shlex::try_quote(value)?);
            }
            commands += &format!("exec bash -c {} </dev/null", shlex::try_quote(script)?);
            guest
                .as_root("prepare the cluster", "bash", &commands)
                .run()?;
        }
        Ok(tunnel)
    }

    pub fn tunnel(&self, guest: &Guest) -> Result<Child> {
        let forward = format!("{GUEST_PORT}:127.0.0.1:{}", self.cluster.port);
        if self.is_from_service {
            service::lead_https_to(GUEST_PORT, guest)?;
        }
        let folder = Staging::in_memory()?;
        let mirrors = self
            .mirror_ports
            .iter()
            .map(|port| format!("-R{port}:127.0.0.1:{port}"));
        let mirrors = Vec::from_iter(mirrors);
        let options = ["-N", "-R", &forward]
            .into_iter()
            .chain(mirrors.iter().map(String::as_str));
        let tunnel = guest.ssh("reach the cluster", &Vec::from_iter(options), "");
        tunnel.start_logged(&folder.path().join("ssh.log"))
    }

    /// Stops at the first failure.
    pub fn run(&self, guest: &Guest, outcome: &mut Outcome, progress: &Progress) -> Option<()> {
        progress.say("provisioning");
        outcome.attempt("provision", |outcome| self.provision(guest, outcome))?;
        progress.say("waiting for the node to be ready");
        outcome.attempt("ready", |_| self.await_node())?;
        progress.say("running a pod");
        outcome.attempt("pod", |_| self.run_pod(guest))
    }

    fn provision(&self, guest: &Guest, outcome: &mut Outcome) -> Result<()> {
        let ProvisionerEntry {
            wait,
            result,
            markers,
            ..
        } = &self.provisioner;
        let run = |commands: &str| guest.as_root("provision the node", "sh", commands).output();
        let read = |path: &str| run(&format!("cat {}", shlex::try_quote(path)?));
        let launched = run(&self.provisioning.command)?;
        let said = process::last_lines(&[&launched.stdout[..], &launched.stderr].concat(), 10);
        let mut verdict = Ok(());
        if let Some(path) = result {
            let result: Value = serde_json::from_slice(&read(path)?.stdout)
                .with_context(|| format!("provisioning left no result in {path}:\n{said}"))?;
            verdict = self.judge(&result, outcome);
            outcome.provision = Some(result);
        }
        if let Some(wait) = wait {
            let waited = run(wait)?;
            let agrees = waited.stdout == launched.stdout && waited.status == launched.status;
            ensure!(
                agrees,
                "`{wait}` does not report what provisioning did:\n{said}"
            );
        }
        verdict?;
        ensure!(launched.status.success(), "{}:\n{said}", launched.status);
        let baked = markers.base.iter().filter(|_| self.is_baked);
        for marker in baked.chain(&markers.node) {
            ensure!(read(marker)?.status.success(), "the node has no {marker}");
        }
        Ok(())
    }

    /// Also takes the times of the phases from it.
    fn judge(&self, result: &Value, outcome: &mut Outcome) -> Result<()> {
        let phases = &self.provisioner.phases;
        let timed = |phase: &String| result["PhaseMilliseconds"][phase].as_str()?.parse().ok();
        for phase in phases.base.iter().chain(&phases.node) {
            if let Some::<f64>(milliseconds) = timed(phase) {
                outcome.add_phase(&format!("provision/{phase}"), milliseconds / 1000.0);
            }
        }
        let text = |key: &str| result[key].as_str().unwrap_or_default();
        ensure!(
            text("ExitCode") == "0",
            "exit code {} ({}): {}\n{}",
            text("ExitCode"),
            text("ExitName"),
            text("Error"),
            process::last_lines(text("Output").as_bytes(), 15)
        );
        if let Some(base) = phases.base.as_ref().filter(|_| self.is_baked) {
            ensure!(
                timed(base).is_none(),
                "{base} ran again on a pre-provisioned image"
            );
        }
        Ok(())
    }

    fn await_node(&self) -> Result<()> {
        self.cluster
            .await_ready(&format!("node/{}", self.node), READY_SECONDS)?;
        let issued = "--output=jsonpath={.items[?(@.status.certificate)].spec.username}";
        let users = self
            .cluster
            .kubectl("list certificates", &["get", "csr", issued])
            .read()?;
        ensure!(
            users.contains("system:bootstrap:"),
            "the node did not get its certificate with the bootstrap token"
        );
        Ok(())
    }

    fn run_pod(&self, guest: &Guest) -> Result<()> {
        let command = self.provisioner.pod_image.as_deref().unwrap_or_default();
        let image = guest.as_root("find a cached image", "sh", command).read()?;
        self.cluster.create(&json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "cached" },
            "spec": {
                "nodeName": self.node, "tolerations": [{ "operator": "Exists" }], "dnsPolicy": "Default",
                "containers": [{ "name": "main", "image": image.trim(), "imagePullPolicy": "Never" }],
            },
        }))?;
        self.cluster.await_ready("pod/cached", READY_SECONDS)
    }
}

fn server_for_guests() -> String {
    format!("https://127.0.0.1:{GUEST_PORT}")
}

/// As `MAJOR.MINOR`.
fn control_plane_version() -> Result<KubernetesVersion> {
    let said = Program::new(
        "find the control plane's version",
        "kube-apiserver",
        ["--version"],
    )
    .read()?;
    let found = report::pattern(r"\d+\.\d+")
        .find(&said)
        .context("kube-apiserver does not say its version")?;
    Ok(KubernetesVersion(found.as_str().to_owned()))
}
