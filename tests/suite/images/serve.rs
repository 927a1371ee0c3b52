//! Machines that are provisioned from a reply of `vhd serve`.

use super::join::assert_joined;
use crate::support::Project;
use crate::support::images::{TARGET, node_image};
use crate::support::service::{BOOTSTRAP, linux_request, with};
use serde_json::json;

fn workspace(more: &str) -> Project {
    let distro = format!("serve.distros.debian = {{ target = '{TARGET}', gallery = 'AKSUbuntu' }}");
    Project::extending(&format!("{distro}\n{more}")).cached()
}

#[test]
#[ignore = "needs root, QEMU and a control plane"]
fn slow_a_guest_started_from_the_bootstrap_reply_joins_and_runs_a_pod() {
    let check = "[[check]]\nname = 'as-asked'\non_node = true\nrun = '''\n\
        grep -q 'server: https://127.0.0.1:443$' /var/lib/kubelet/kubeconfig\n\
        tr '\\0' ' ' </proc/$(systemctl show --value -p MainPID kubelet)/cmdline | grep -q 'example.com/Team=Blue.*--max-pods=30'\n\
        grep -q aks-vnet-12345678 /etc/kubernetes/azure.json\n'''";
    let request = with(linux_request("debian"), json!({ "CSETimeout": 1800 }));
    let project = workspace(check)
        .env("VHD_SERVE_TOKEN", "0123456789abcdef0123")
        .file("request.json", request.to_string());
    let image = node_image().display();
    let service = project.serve(&format!("--from out {TARGET}"));
    let result = project.json(&format!(
        "test '{image}' --join --service http://{} --request request.json",
        service.address
    ));
    assert_joined(&result);
    assert!(crate::support::column(&result["checks"], "name").contains(&"as-asked"));
}

#[test]
#[ignore = "needs root and systemd-nspawn"]
fn slow_the_reply_for_pre_provisioning_runs_the_base_phase_alone() {
    let project = workspace("");
    let request = with(linux_request("debian"), json!({ "PreProvisionOnly": true }));
    let reply = project
        .serve(&format!("--from out {TARGET}"))
        .post(BOOTSTRAP, &request);
    let script = format!(
        "set -e; cd /opt/azure/containers; echo '{}' >node-config.json; {}; ls; systemctl is-active kubelet || true",
        reply.config(),
        reply.json()["CSE"].as_str().unwrap()
    );
    let shell = format!(
        "shell '{}' --builder nspawn -- bash -c {}",
        node_image().display(),
        shlex::try_quote(&script).unwrap()
    );
    let said = project.vhd(&shell).succeeds().stdout;
    let lines = Vec::from_iter(said.lines().map(str::trim));
    assert!(
        lines.contains(&"base_prep.complete") && lines.contains(&"inactive"),
        "{said}"
    );
    assert!(
        !lines.contains(&"provision.complete") && !lines.contains(&"node-config.json"),
        "{said}"
    );
}
