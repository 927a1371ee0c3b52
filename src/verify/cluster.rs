//! A real, throw-away control plane on loopback, with a new CA and a new bootstrap token.

use crate::host::files::Staging;
use crate::host::process::{self, Child, Program};
use crate::host::{cancel, random_hex, server::listen};
use crate::node::fields::Token;
use crate::report::redact;
use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::time::{Duration, Instant};

pub const POD_CIDR: &str = "10.244.0.0/16";
const START_DEADLINE: Duration = Duration::from_secs(5 * 60);

pub struct Cluster {
    pub port: u16,
    pub ca: String,
    pub token: Token,
    admin_token: String,
    /// The last started stops first.
    programs: Vec<(&'static str, Child)>,
    folder: Staging,
}

impl Cluster {
    /// Returns at once, so that a guest can boot meanwhile.
    pub fn start() -> Result<Self> {
        let folder = Staging::in_memory()?;
        let [(_, port), (_, etcd), (_, peers)] = [listen()?, listen()?, listen()?];
        let [etcd, peers] = [etcd, peers].map(|port| format!("http://127.0.0.1:{port}"));
        make_certificates(&folder)?;
        let mut cluster = Self {
            ca: fs_err::read_to_string(folder.path().join("ca.crt"))?,
            token: Token(format!("{}.{}", random_hex(6)?, random_hex(16)?)),
            admin_token: random_hex(32)?,
            programs: Vec::new(),
            port,
            folder,
        };
        redact::register(&cluster.token.0);
        let admin = format!("{},admin,admin,system:masters\n", cluster.admin_token);
        fs_err::write(cluster.folder.path().join("users.csv"), admin)?;
        let kubeconfig = cluster.kubeconfig_for(&format!("https://127.0.0.1:{port}"));
        fs_err::write(cluster.folder.path().join("kubeconfig"), kubeconfig)?;
        cluster.launch("etcd", &format!(
            "--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peers} \
             --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
        ))?;
        cluster.launch("kube-apiserver", &format!(
            "--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 \
             --tls-cert-file=server.crt --tls-private-key-file=server.key --client-ca-file=ca.crt \
             --token-auth-file=users.csv --enable-bootstrap-token-auth --authorization-mode=Node,RBAC \
             --enable-admission-plugins=NodeRestriction --disable-admission-plugins=ServiceAccount \
             --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=server.crt \
             --service-account-signing-key-file=server.key"
        ))?;
        Ok(cluster)
    }

    /// Waits for the API server, and lets the token's holder become a node.
    pub fn admit_nodes(&mut self) -> Result<()> {
        let deadline = Instant::now() + START_DEADLINE;
        while let Err(error) = self
            .kubectl("reach the API server", &["get", "--raw=/readyz"])
            .run()
        {
            self.require_running()?;
            if Instant::now() > deadline {
                return Err(error);
            }
            std::thread::sleep(Duration::from_millis(500));
        }
        self.launch(
            "kube-controller-manager",
            &format!(
                "--kubeconfig=kubeconfig --secure-port=0 --leader-elect=false \
             --controllers=bootstrapsigner,csrapproving,csrsigning,nodeipam \
             --cluster-signing-cert-file=ca.crt --cluster-signing-key-file=ca.key \
             --allocate-node-cidrs --cluster-cidr={POD_CIDR}"
            ),
        )?;
        let (id, secret) = self.token.0.split_once('.').unwrap_or_default();
        let grant = |name: &str, role: &str| {
            json!({
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": { "name": name },
                "roleRef": { "kind": "ClusterRole", "name": role },
                "subjects": [{ "kind": "Group", "name": "system:bootstrappers" }],
            })
        };
        self.create(&json!({ "apiVersion": "v1", "kind": "List", "items": [
            {
                "apiVersion": "v1", "kind": "Secret", "type": "bootstrap.kubernetes.io/token",
                "metadata": { "name": format!("bootstrap-token-{id}"), "namespace": "kube-system" },
                "stringData": { "token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true" },
            },
            grant("ask-for-certificates", "system:node-bootstrapper"),
            grant("get-certificates", "system:certificates.k8s.io:certificatesigningrequests:nodeclient"),
        ]}))
    }

    /// An administrator's, for one who reaches the cluster at `server`.
    pub fn kubeconfig_for(&self, server: &str) -> String {
        let cluster = json!({ "server": server, "certificate-authority-data": BASE64_STANDARD.encode(&self.ca) });
        json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{ "name": "test", "cluster": cluster }],
            "users": [{ "name": "admin", "user": { "token": self.admin_token } }],
            "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "admin" } }],
        })
        .to_string()
    }

    pub fn create(&self, object: &Value) -> Result<()> {
        let kubectl = self.kubectl(
            "create an object",
            &["create", "--validate=false", "--filename=-"],
        );
        kubectl
            .with(|kubectl| kubectl.stdin_bytes(object.to_string()))
            .run()
    }

    /// Waits until `object`, such as `node/a`, exists and is `Ready`.
    pub fn await_ready(&self, object: &str, seconds: u32) -> Result<()> {
        for condition in ["--for=create", "--for=condition=Ready"] {
            let args = ["wait", object, condition, &format!("--timeout={seconds}s")];
            if let Err(error) = self.kubectl("see it become ready", &args).run() {
                self.require_running()?;
                let status = "--output=jsonpath={range .status.conditions[*]}{.type}={.status} {.message}{'\\n'}{end}{.status.containerStatuses[*].state}";
                let status = self
                    .kubectl("read its status", &["get", object, status])
                    .read();
                bail!("{error}\n{}", status.unwrap_or_default());
            }
        }
        Ok(())
    }

    pub fn kubectl(&self, purpose: &str, args: &[&str]) -> Program {
        let own = ["--kubeconfig=kubeconfig", "--cache-dir=cache"];
        self.confine(Program::new(purpose, "kubectl", own.iter().chain(args)))
    }

    fn require_running(&self) -> Result<()> {
        cancel::check()?;
        for (name, child) in &self.programs {
            if let Some(status) = child.wait_for(Duration::ZERO)? {
                let log = fs_err::read(self.folder.path().join(format!("{name}.log")))?;
                bail!(
                    "`{name}` stopped ({status}):\n{}",
                    process::last_lines(&log, 10)
                );
            }
        }
        Ok(())
    }

    fn launch(&mut self, name: &'static str, args: &str) -> Result<()> {
        let program = self.confine(Program::new(
            "start the control plane",
            name,
            args.split_whitespace(),
        ));
        let log = self.folder.path().join(format!("{name}.log"));
        self.programs.insert(
            0,
            (
                name,
                program.grace(Duration::from_secs(1)).start_logged(&log)?,
            ),
        );
        Ok(())
    }

    /// No variable of the host, such as a proxy or a real cluster's address, reaches it.
    fn confine(&self, program: Program) -> Program {
        program
            .within(self.folder.path())
            .with(|program| program.full_env([("HOME", self.folder.path())]))
    }
}

fn make_certificates(folder: &Staging) -> Result<()> {
    for particular in [
        "-keyout ca.key -out ca.crt -subj /CN=vhd-test-ca -addext basicConstraints=critical,CA:TRUE",
        "-keyout server.key -out server.crt -subj /CN=kube-apiserver -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1",
    ] {
        let common = "req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
        let args = common.split(' ').chain(particular.split(' '));
        Program::new("make a certificate", "openssl", args)
            .within(folder.path())
            .run()?;
    }
    Ok(())
}
