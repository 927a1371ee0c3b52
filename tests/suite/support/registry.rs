//! Container images made in memory, and two registries on loopback to serve them: Debian's
//! `docker-registry`, and a stand-in for the token login of the big ones.

use super::server::{Server, archive, ok, response, sha256};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use tempfile::TempDir;

/// `builder:open sesame`.
pub const LOGIN: &str = "YnVpbGRlcjpvcGVuIHNlc2FtZQ==";
const OCI: &str = "application/vnd.oci.image";

pub fn docker_config(registry: impl std::fmt::Display) -> String {
    json!({ "auths": { registry.to_string(): { "auth": LOGIN } } }).to_string()
}

#[derive(Clone, Default)]
pub struct Image {
    /// Media types and bytes, each after those that it names.
    parts: Vec<(String, Vec<u8>)>,
}

impl Image {
    /// With several architectures it has an index. Each holds the file `/<text>-<arch>`.
    pub fn new(text: &str, architectures: &[&str]) -> Self {
        let mut image = Self::default();
        let mut manifests = Vec::new();
        for arch in architectures {
            let layer = archive(&[(&format!("{text}-{arch}"), text.as_bytes())]);
            let rootfs =
                json!({ "type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))] });
            let config = json!({ "os": "linux", "architecture": arch, "rootfs": rootfs });
            let layer = image.add("layer.v1.tar", layer);
            let mut manifest = image.add_manifest(&config, &layer);
            manifest["platform"] = json!({ "os": "linux", "architecture": arch });
            manifests.push(manifest);
        }
        if manifests.len() > 1 {
            let index = json!({ "schemaVersion": 2, "mediaType": format!("{OCI}.index.v1+json"), "manifests": manifests });
            image.add("index.v1+json", index.to_string());
        }
        image
    }

    /// For amd64, of one layer whose programs are in `/bin`.
    pub fn runnable(layer: Vec<u8>, command: &[&str]) -> Self {
        let mut image = Self::default();
        let rootfs =
            json!({ "type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))] });
        let run = json!({ "Env": ["PATH=/bin:/usr/local/bin"], "Cmd": command });
        let config =
            json!({ "os": "linux", "architecture": "amd64", "rootfs": rootfs, "config": run });
        let layer = image.add("layer.v1.tar", layer);
        image.add_manifest(&config, &layer);
        image
    }

    /// As `vhd` builds a root, but of any one layer.
    pub fn root(layer: Vec<u8>, arch: &str, label: &str) -> Self {
        let mut image = Self::default();
        let rootfs =
            json!({ "type": "layers", "diff_ids": [format!("sha256:{}", sha256(&layer))] });
        let labels = json!({ "Labels": { "vhd.machine": label } });
        let config =
            json!({ "os": "linux", "architecture": arch, "rootfs": rootfs, "config": labels });
        let layer = image.add("layer.v1.tar", layer);
        image.add_manifest(&config, &layer);
        image
    }

    pub fn write_layout(&self, folder: &std::path::Path) {
        tar::Archive::new(&*self.export("root"))
            .unpack(folder)
            .unwrap();
    }

    /// One file, as `oras push` stores it.
    pub fn artifact(name: &str, bytes: &[u8]) -> Self {
        let mut artifact = Self::default();
        let mut layer = artifact.add("layer.v1.tar", bytes);
        layer["annotations"] = json!({ "org.opencontainers.image.title": name });
        artifact.add_manifest(&json!({}), &layer);
        artifact
    }

    fn add_manifest(&mut self, config: &Value, layer: &Value) -> Value {
        let config = self.add("config.v1+json", config.to_string());
        let kind = format!("{OCI}.manifest.v1+json");
        let manifest =
            json!({ "schemaVersion": 2, "mediaType": kind, "config": config, "layers": [layer] });
        self.add("manifest.v1+json", manifest.to_string())
    }

    fn add(&mut self, kind: &str, bytes: impl AsRef<[u8]>) -> Value {
        let (kind, bytes) = (format!("{OCI}.{kind}"), bytes.as_ref());
        self.parts.push((kind.clone(), bytes.to_vec()));
        json!({ "mediaType": kind, "digest": format!("sha256:{}", sha256(bytes)), "size": bytes.len() })
    }

    fn top(&self) -> &(String, Vec<u8>) {
        self.parts.last().unwrap()
    }

    pub fn digest(&self) -> String {
        format!("sha256:{}", sha256(&self.top().1))
    }

    /// As `ctr images export` would write it.
    pub fn export(&self, name: &str) -> Vec<u8> {
        let (kind, top) = self.top();
        let annotations = json!({ "io.containerd.image.name": name });
        let entry = json!({ "mediaType": kind, "digest": self.digest(), "size": top.len(), "annotations": annotations });
        let index = json!({ "schemaVersion": 2, "manifests": [entry] }).to_string();
        let paths: Vec<_> = self
            .parts
            .iter()
            .map(|(_, b)| format!("blobs/sha256/{}", sha256(b)))
            .collect();
        let mut files: Vec<(&str, &[u8])> = vec![
            ("oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#),
            ("index.json", index.as_bytes()),
        ];
        files.extend(
            paths
                .iter()
                .zip(&self.parts)
                .map(|(path, (_, b))| (&**path, &**b)),
        );
        archive(&files)
    }

    /// Serves it under any name and tag, to those who get a token with `LOGIN`. Like the big
    /// registries, it sends layers from another host, which is the second server.
    pub fn behind_token(&self) -> (Server, Server) {
        let image = self.clone();
        let find = move |target: &str| {
            let part = image
                .parts
                .iter()
                .find(|(_, b)| target.ends_with(&sha256(b)));
            ok(&part.unwrap_or(image.top()).1)
        };
        let for_storage = find.clone();
        let storage = Server::start(move |target, _| for_storage(target));
        let elsewhere = storage.url("");
        let registry = Server::start(move |target, head| {
            let host = head.lines().find_map(|line| {
                line.to_lowercase()
                    .strip_prefix("host: ")
                    .map(str::to_owned)
            });
            let challenge = format!(
                "WWW-Authenticate: Bearer realm=\"http://{}/token\",service=\"test\",scope=\"repository:app:pull\"\r\n",
                host.unwrap()
            );
            match target {
                _ if target.starts_with("/token?service=test&scope=") && head.contains(LOGIN) => {
                    ok(r#"{"access_token":"granted"}"#)
                }
                _ if !head.contains("Bearer granted") => {
                    response("401 Unauthorized", &challenge, "")
                }
                _ if target.contains("/blobs/") => response(
                    "307 Temporary Redirect",
                    &format!("Location: {elsewhere}{target}\r\n"),
                    "",
                ),
                _ => find(target),
            }
        });
        (registry, storage)
    }
}

pub struct Registry {
    pub address: String,
    server: Child,
    _storage: TempDir,
}

impl Registry {
    pub fn start(needs_login: bool) -> Self {
        let storage = tempfile::tempdir().unwrap();
        let root = storage.path();
        let mut config = json!({
            "version": "0.1",
            "log": { "accesslog": { "disabled": true } },
            "storage": { "filesystem": { "rootdirectory": root.join("data") } },
            "http": { "addr": "127.0.0.1:0" },
        });
        if needs_login {
            let users = Command::new("htpasswd")
                .args(["-Bbn", "builder", "open sesame"])
                .output();
            std::fs::write(root.join("users"), users.expect("htpasswd").stdout).unwrap();
            config["auth"] = json!({ "htpasswd": { "realm": "test", "path": root.join("users") } });
        }
        std::fs::write(root.join("config.yml"), config.to_string()).unwrap();
        let mut server = Command::new("docker-registry")
            .arg("serve")
            .arg(root.join("config.yml"))
            .stderr(Stdio::piped())
            .spawn()
            .expect("docker-registry");
        let mut log = BufReader::new(server.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        let address = log.find_map(|line| {
            Some(
                line.split_once("listening on ")?
                    .1
                    .split('"')
                    .next()?
                    .to_owned(),
            )
        });
        std::thread::spawn(move || log.count());
        Self {
            address: address.expect("docker-registry did not start"),
            server,
            _storage: storage,
        }
    }

    /// Returns the reference.
    pub fn push(&self, repository: &str, tag: &str, image: &Image) -> String {
        let agent = ureq::Agent::config_builder()
            .proxy(None)
            .build()
            .new_agent();
        let (base, login) = (
            format!("http://{}/v2/{repository}", self.address),
            format!("Basic {LOGIN}"),
        );
        let put = |url: String, kind: &str, bytes: &[u8]| {
            let request = agent.put(url).header("authorization", &login);
            request.content_type(kind).send(bytes).unwrap();
        };
        for (kind, bytes) in &image.parts {
            let digest = format!("sha256:{}", sha256(bytes));
            if kind.contains("manifest") || kind.contains("index") {
                put(format!("{base}/manifests/{digest}"), kind, bytes);
                continue;
            }
            let request = agent.post(format!("{base}/blobs/uploads/"));
            let started = request
                .header("authorization", &login)
                .send_empty()
                .unwrap();
            let location = started.headers()["location"].to_str().unwrap();
            put(
                format!("{location}&digest={digest}"),
                "application/octet-stream",
                bytes,
            );
        }
        put(
            format!("{base}/manifests/{tag}"),
            &image.top().0,
            &image.top().1,
        );
        format!("{}/{repository}:{tag}", self.address)
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
