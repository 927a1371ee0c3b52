//! A real control plane on loopback, for nodes that `vhd test --join` does not make.

use super::{Outcome, Project};
use serde_json::{Value, json};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub const TOKEN: &str = "abcdef.0123456789abcdef";

pub struct ControlPlane {
    pub port: u16,
    programs: Vec<Child>,
    folder: Project,
}

pub fn free_port() -> u16 {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

#[track_caller]
pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(900), "no {what}");
        std::thread::sleep(Duration::from_secs(1));
    }
}

impl ControlPlane {
    /// `TOKEN` lets a node join it.
    pub fn start() -> Self {
        let [port, etcd, peers] = [(); 3].map(|()| free_port());
        let cluster = json!({ "server": format!("https://127.0.0.1:{port}"), "certificate-authority": "ca.crt" });
        let kubeconfig = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "it",
            "clusters": [{ "name": "it", "cluster": cluster }],
            "users": [{ "name": "it", "user": { "token": "administrator" } }],
            "contexts": [{ "name": "it", "context": { "cluster": "it", "user": "it" } }],
        });
        let folder = Project::empty()
            .file("users.csv", "administrator,admin,admin,system:masters\n")
            .file("kubeconfig", kubeconfig.to_string());
        let mut plane = Self {
            port,
            programs: Vec::new(),
            folder,
        };
        let key = "openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
        for own in [
            "-keyout ca.key -out ca.crt -subj /CN=ca -addext basicConstraints=critical,CA:TRUE",
            "-keyout api.key -out api.crt -subj /CN=api -CA ca.crt -CAkey ca.key -addext subjectAltName=IP:127.0.0.1",
        ] {
            Outcome::of(&mut plane.command(&format!("{key} {own}"))).succeeds();
        }
        let [etcd, peers] = [etcd, peers].map(|port| format!("http://127.0.0.1:{port}"));
        plane.launch(&format!(
            "etcd --unsafe-no-fsync --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peers}"
        ));
        plane.launch(&format!(
            "kube-apiserver --etcd-servers={etcd} --secure-port={port} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 \
             --endpoint-reconciler-type=none --tls-cert-file=api.crt --tls-private-key-file=api.key --client-ca-file=ca.crt \
             --token-auth-file=users.csv --enable-bootstrap-token-auth --authorization-mode=Node,RBAC \
             --enable-admission-plugins=NodeRestriction --disable-admission-plugins=ServiceAccount \
             --service-account-issuer=test --service-account-key-file=api.crt --service-account-signing-key-file=api.key"
        ));
        eventually("API server", || {
            plane.kubectl("get --raw=/readyz").code == Some(0)
        });
        plane.launch(
            "kube-controller-manager --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false \
             --controllers=csrapproving,csrsigning,nodeipam --cluster-signing-cert-file=ca.crt \
             --cluster-signing-key-file=ca.key --allocate-node-cidrs --cluster-cidr=10.244.0.0/16",
        );
        let (id, secret) = TOKEN.split_once('.').unwrap();
        let grant = "create clusterrolebinding --group=system:bootstrappers --clusterrole";
        for line in [
            format!(
                "-n kube-system create secret generic bootstrap-token-{id} --type=bootstrap.kubernetes.io/token \
                 --from-literal=token-id={id} --from-literal=token-secret={secret} \
                 --from-literal=usage-bootstrap-authentication=true"
            ),
            format!("{grant}=system:node-bootstrapper ask"),
            format!("{grant}=system:certificates.k8s.io:certificatesigningrequests:nodeclient get"),
        ] {
            plane.kubectl(&line).succeeds();
        }
        plane
    }

    pub fn ca(&self) -> String {
        self.folder.read("ca.crt")
    }

    pub fn kubectl(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(&format!("kubectl --kubeconfig=kubeconfig {line}")))
    }

    pub fn get(&self, object: &str) -> Value {
        serde_json::from_str(
            &self
                .kubectl(&format!("get -o json {object}"))
                .succeeds()
                .stdout,
        )
        .unwrap()
    }

    /// From an image that the node has, and may not pull.
    #[track_caller]
    pub fn run_pod(&self, name: &str, node: &str, image: &str) {
        let spec = json!({ "spec": { "nodeName": node, "dnsPolicy": "Default" } });
        let run =
            format!("run {name} --image={image} --image-pull-policy=Never '--overrides={spec}'");
        self.kubectl(&run).succeeds();
        let waited = self.kubectl(&format!(
            "wait pod/{name} --for=condition=Ready --timeout=600s"
        ));
        assert_eq!(
            waited.code,
            Some(0),
            "{}",
            self.kubectl(&format!("describe pod/{name}")).stdout
        );
    }

    fn command(&self, line: &str) -> Command {
        let words = shlex::split(line).unwrap();
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .current_dir(self.folder.path(""))
            .env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.folder.path(""));
        command
    }

    fn launch(&mut self, line: &str) {
        let mut program = self.command(line);
        self.programs.push(
            program
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
    }
}

impl Drop for ControlPlane {
    fn drop(&mut self) {
        for program in &mut self.programs {
            let _ = program.kill();
            let _ = program.wait();
        }
    }
}
