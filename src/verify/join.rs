//! Makes a node of a guest, from the very data that `vhd node` writes, and runs a pod on it.

use super::Outcome;
use super::cluster::Cluster;
use super::local::as_root;
use crate::builder::guest::Guest;
use crate::builder::requirements::{self, Lack};
use crate::host::files::Staging;
use crate::host::process::{self, Program};
use crate::image::record::Record;
use crate::node::config::{self, NetworkPlugin, NodeConfig};
use crate::node::fields::{KubernetesVersion, ServerUrl};
use crate::node::hotfix::Hotfix;
use crate::node::{HOME, Provisioning};
use crate::plan::Plan;
use crate::report::progress::Progress;
use crate::report::{self, Problem};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

/// On the guest's loopback, tunnelled to the host's.
const GUEST_PORT: u16 = 6443;
const HOST_NAME: &str = "vhd-node";
const READY_SECONDS: u32 = 600;

pub struct Join {
    cluster: Cluster,
    provisioning: Provisioning,
    node: String,
    is_baked: bool,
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
    /// Without a config, the node has the control plane's version, or what was baked.
    pub fn prepare(
        record: &Record,
        plan: &Plan,
        config: Option<NodeConfig>,
        hotfix: Option<&Hotfix>,
    ) -> Result<Self> {
        let mut config = match (config, &record.pis) {
            (Some(config), _) => config,
            (None, Some(pis)) => NodeConfig::with_base(serde_json::from_value(pis.base.clone())?),
            (None, None) => NodeConfig::with_base(serde_json::from_value(
                json!({ "kubernetes_version": control_plane_version()? }),
            )?),
        };
        if config.base.network_plugin == NetworkPlugin::None {
            let problem =
                Problem::new("a node with `network_plugin = \"none\"` cannot become ready here");
            return Err(problem
                .help("the test's cluster installs no network; test with \"bridge\"")
                .into());
        }
        let cluster = Cluster::start()?;
        config.cluster = Some(config::Cluster {
            server: ServerUrl(format!("https://127.0.0.1:{GUEST_PORT}")),
            ca: cluster.ca.clone(),
            dns: config.cluster.and_then(|named| named.dns),
        });
        Ok(Self {
            provisioning: Provisioning::new(plan, &config, &cluster.token, hotfix)?,
            node: config.node.name.map_or(HOST_NAME.to_owned(), |name| name.0),
            is_baked: record.pis.is_some(),
            cluster,
        })
    }

    /// What Azure would give cloud-init: the custom data, and a host name.
    pub fn cloud_config(&self) -> Result<Value> {
        let (_header, json) = self
            .provisioning
            .custom_data
            .split_once('\n')
            .unwrap_or_default();
        let mut cloud_config: Value = serde_json::from_str(json)?;
        cloud_config["hostname"] = HOST_NAME.into();
        Ok(cloud_config)
    }

    /// Stops at the first failure.
    pub fn run(&mut self, guest: &Guest, outcome: &mut Outcome, progress: &Progress) -> Option<()> {
        let forward = format!("{GUEST_PORT}:127.0.0.1:{}", self.cluster.port);
        let _tunnel = outcome.attempt("cluster", |_| {
            self.cluster.admit_nodes()?;
            let folder = Staging::in_memory()?;
            let tunnel = guest.ssh("reach the cluster", &["-N", "-R", &forward], "");
            tunnel.start_logged(&folder.path().join("ssh.log"))
        })?;
        progress.say("provisioning");
        outcome.attempt("provision", |outcome| self.provision(guest, outcome))?;
        progress.say("waiting for the node to be ready");
        outcome.attempt("ready", |_| self.await_node())?;
        progress.say("running a pod");
        outcome.attempt("pod", |_| self.run_pod(guest))
    }

    fn provision(&self, guest: &Guest, outcome: &mut Outcome) -> Result<()> {
        let launched = as_root(
            guest,
            "provision the node",
            "sh",
            &self.provisioning.command,
        )
        .output()?;
        let said = || process::last_lines(&[&launched.stdout[..], &launched.stderr].concat(), 10);
        let result: Value = serde_json::from_slice(&launched.stdout)
            .with_context(|| format!("provisioning printed no result:\n{}", said()))?;
        let text = |key: &str| result[key].as_str().unwrap_or_default();
        let milliseconds = |phase: &str| {
            result["PhaseMilliseconds"][phase]
                .as_str()?
                .parse::<u32>()
                .ok()
        };
        for phase in ["basePrep", "nodePrep"] {
            if let Some(milliseconds) = milliseconds(phase) {
                outcome.add_phase(
                    &format!("provision/{phase}"),
                    f64::from(milliseconds) / 1000.0,
                );
            }
        }
        outcome.provision = Some(result.clone());

        let waited = as_root(
            guest,
            "read the result",
            "sh",
            &format!("{HOME}/provision_wait.sh --timeout 60"),
        )
        .output()?;
        let agrees = waited.stdout == launched.stdout && waited.status == launched.status;
        ensure!(
            agrees,
            "provision_wait.sh does not report what provisioning did:\n{}",
            said()
        );
        ensure!(
            launched.status.success() && text("ExitCode") == "0",
            "exit code {} ({}): {}\n{}",
            text("ExitCode"),
            text("ExitName"),
            text("Error"),
            process::last_lines(text("Output").as_bytes(), 15)
        );
        ensure!(
            !self.is_baked || milliseconds("basePrep").is_none(),
            "basePrep ran again on a pre-provisioned image"
        );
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
        let image = as_root(
            guest,
            "find a cached image",
            "sh",
            &format!("cat {HOME}/sandbox-image"),
        )
        .read()?;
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
