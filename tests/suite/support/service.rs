//! A running `vhd serve`, and requests in the shapes that Go gives AgentBaker's types.

use super::{Outcome, Project};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

pub const BOOTSTRAP: &str = "/getnodebootstrapdata";
pub const LATEST: &str = "/getlatestsigimageconfig";
pub const ALL: &str = "/getdistrosigimageconfig";
pub const TOKEN: &str = "abcdef.0123456789abcdef";
pub const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\nQUJD\n-----END CERTIFICATE-----\n";
pub const ID: &str = "00000000-0000-0000-0000-00000000000a";
/// Far more than a busy machine needs, and far less than a hang.
pub const PATIENCE: Duration = Duration::from_secs(180);

pub struct Service {
    vhd: Child,
    /// `HOST:PORT`.
    pub address: String,
    log: PathBuf,
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub status: u16,
    pub text: String,
    pub warnings: Vec<String>,
}

impl Project {
    /// On a free port of loopback.
    pub fn serve(&self, flags: &str) -> Service {
        self.serve_on("127.0.0.1:0", flags)
    }

    pub fn serve_on(&self, address: &str, flags: &str) -> Service {
        let log = self.path("serve.log");
        let mut command = self.command(&format!("serve --addr {address} {flags}"));
        let command = command.stderr(std::fs::File::create(&log).unwrap());
        let mut vhd = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut url = String::new();
        let mut stdout = BufReader::new(vhd.stdout.take().unwrap());
        stdout.read_line(&mut url).unwrap();
        let address = url.trim().trim_start_matches("http://").to_owned();
        let service = Service { vhd, address, log };
        assert!(url.starts_with("http://"), "{}", service.log());
        service
    }
}

impl Service {
    pub fn post(&self, route: &str, body: &Value) -> Reply {
        self.send(&client(), route, &body.to_string(), None)
    }

    pub fn send(
        &self,
        client: &ureq::Agent,
        route: &str,
        body: &str,
        authorization: Option<&str>,
    ) -> Reply {
        let mut request = client.post(format!("http://{}{route}", self.address));
        if let Some(value) = authorization {
            request = request.header("Authorization", value);
        }
        Reply::of(request.send(body).unwrap())
    }

    pub fn get(&self, route: &str) -> Reply {
        Reply::of(
            client()
                .get(format!("http://{}{route}", self.address))
                .call()
                .unwrap(),
        )
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream
    }

    pub fn log(&self) -> String {
        fs_err::read_to_string(&self.log).unwrap()
    }

    #[track_caller]
    pub fn wait_until(&self, condition: impl Fn() -> bool) {
        let until = Instant::now() + PATIENCE;
        while !condition() {
            assert!(Instant::now() < until, "{}", self.log());
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// In bytes: `VmHWM` is the most that it has held, and `VmRSS` what it holds.
    pub fn memory(&self, key: &str) -> u64 {
        let status = fs_err::read_to_string(format!("/proc/{}/status", self.vhd.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(key)).unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<u64>()
            .unwrap()
            * 1024
    }

    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.vhd), Signal::TERM).unwrap();
    }

    pub fn finish(mut self) -> Outcome {
        Outcome {
            code: self.vhd.wait().unwrap().code(),
            stdout: String::new(),
            stderr: self.log(),
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.vhd.kill();
        let _ = self.vhd.wait();
    }
}

pub fn client() -> ureq::Agent {
    let config = ureq::Agent::config_builder().http_status_as_error(false);
    config
        .proxy(None)
        .timeout_global(Some(PATIENCE))
        .build()
        .into()
}

impl Reply {
    fn of(mut response: ureq::http::Response<ureq::Body>) -> Self {
        let warnings = response.headers().get_all("vhd-warning").iter();
        Self {
            warnings: warnings.map(|it| it.to_str().unwrap().to_owned()).collect(),
            status: response.status().as_u16(),
            text: response.body_mut().read_to_string().unwrap(),
        }
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    pub fn custom_data(&self) -> String {
        decode(&self.json()["CustomData"])
    }

    /// The node config in a reply for cloud-init.
    #[track_caller]
    pub fn config(&self) -> Value {
        let data = self.custom_data();
        let data: Value = serde_json::from_str(&data["#cloud-config\n".len()..]).unwrap();
        serde_json::from_str(&decode(&data["write_files"][0]["content"])).unwrap()
    }

    /// It is a 400 with just one line for each of these phrases.
    #[track_caller]
    pub fn refuses(&self, phrases: &[&str]) {
        assert_eq!(
            (self.status, self.text.lines().count()),
            (400, phrases.len()),
            "{}",
            self.text
        );
        for phrase in phrases {
            assert!(
                self.text.contains(phrase),
                "no `{phrase}` in:\n{}",
                self.text
            );
        }
    }
}

fn decode(text: &Value) -> String {
    String::from_utf8(BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap()).unwrap()
}

/// Objects are merged, and all else is replaced.
pub fn with(mut old: Value, new: Value) -> Value {
    match (old.as_object_mut(), new) {
        (Some(members), Value::Object(new)) => {
            for (key, value) in new {
                let member = members.entry(key).or_insert(Value::Null);
                *member = with(member.take(), value);
            }
            old
        }
        (_, new) => new,
    }
}

pub fn properties(properties: Value) -> Value {
    json!({ "ContainerService": { "properties": properties } })
}

pub fn kubernetes_config(config: Value) -> Value {
    properties(json!({ "orchestratorProfile": { "kubernetesConfig": config } }))
}

/// With the names that AgentBaker's `bakerapi_test.go` uses.
pub fn sig_config() -> Value {
    let keys = [
        "AKSUbuntu",
        "AKSCBLMariner",
        "AKSAzureLinux",
        "AKSWindows",
        "AKSFlatcar",
    ];
    let gallery =
        |key: &str| json!({ "galleryName": key.to_lowercase(), "resourceGroup": "resourcegroup" });
    let galleries = Value::from_iter(keys.map(|key| (key, gallery(key))));
    json!({ "tenantID": "sometenantid", "subscriptionID": "somesubid", "galleries": galleries })
}

pub fn image_request(distro: &str, region: &str) -> Value {
    json!({ "SIGConfig": sig_config(), "SubscriptionID": "subID", "TenantID": "tenantID", "Region": region, "Distro": distro })
}

/// No more than a node needs.
pub fn least_request(distro: &str) -> Value {
    json!({
        "AgentPoolProfile": { "distro": distro },
        "CloudSpecConfig": { "cloudName": "AzurePublicCloud" },
        "ContainerService": { "properties": {
            "orchestratorProfile": { "orchestratorVersion": "1.34" },
            "hostedMasterProfile": { "fqdn": "cluster.example" },
            "certificateProfile": { "caCertificate": CERTIFICATE },
        } },
        "KubeletClientTLSBootstrapToken": TOKEN,
        "SIGConfig": sig_config(),
    })
}

/// What AKS sends for any pool, with the zero values that Go writes.
fn usual_request(distro: &str) -> Value {
    let usual = serde_json::from_str(include_str!("service_request.json")).unwrap();
    with(usual, least_request(distro))
}

pub fn linux_request(distro: &str) -> Value {
    let flags = json!({
        "--anonymous-auth": "false", "--authorization-mode": "Webhook", "--authentication-token-webhook": "true",
        "--client-ca-file": "/etc/kubernetes/certs/ca.crt", "--kubeconfig": "/var/lib/kubelet/kubeconfig",
        "--tls-cert-file": "/etc/kubernetes/certs/kubeletserver.crt",
        "--tls-private-key-file": "/etc/kubernetes/certs/kubeletserver.key",
        "--cloud-config": "", "--dynamic-config-dir": "/var/lib/kubelet", "--network-plugin": "kubenet",
        "--streaming-connection-idle-timeout": "4h", "--enforce-node-allocatable": "pods",
        "--eviction-hard": "memory.available<100Mi,nodefs.available<1%", "--kube-reserved": "cpu=100m,memory=200Mi",
        "--protect-kernel-defaults": "true", "--pod-max-pids": "-1", "--read-only-port": "0",
        "--resolv-conf": "/run/systemd/resolve/resolv.conf",
    });
    let own = json!({ "KubeletConfig": flags, "AgentPoolProfile": { "osType": "Linux" }, "ConfigGPUDriverIfNeeded": true });
    let kubenet = kubernetes_config(json!({ "networkPlugin": "kubenet" }));
    with(with(usual_request(distro), own), kubenet)
}

pub fn windows_request() -> Value {
    let flags = json!({
        "--bootstrap-kubeconfig": r"c:\k\bootstrap-config", "--cert-dir": r"c:\k\pki", "--kubeconfig": r"c:\k\config",
        "--client-ca-file": r"c:\k\ca.crt", "--cloud-config": r"c:\k\azure.json", "--cgroups-per-qos": "false",
        "--image-credential-provider-config": r"C:\k\credential-provider-config.yaml",
        "--enforce-node-allocatable": r#""""""#, "--resolv-conf": r#""""""#,
    });
    let own = json!({
        "KubeletConfig": flags,
        "AgentPoolProfile": { "osType": "Windows", "notRebootWindowsNode": true },
        "ContainerService": { "properties": { "windowsProfile": {
            "adminUsername": "azureuser", "adminPassword": "not for the node", "windowsPublisher": "microsoft-aks",
            "enableCSIProxy": false, "sshEnabled": false, "enableAutomaticUpdates": false, "windowsOffer": "aks-windows",
            "windowsPauseImageURL": "mcr.microsoft.com/oss/v2/kubernetes/pause:3.10.2",
        } } },
    });
    let network = kubernetes_config(json!({
        "networkPlugin": "none", "windowsContainerdURL": "https://packages.aks.azure.com/containerd/windows/",
    }));
    with(
        with(usual_request("aks-windows-2022-containerd-gen2"), own),
        network,
    )
}
