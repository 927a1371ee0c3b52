//! The bootstrap route of `vhd serve`.

use super::node::with_config;
use crate::support::service::*;
use crate::support::{Project, read_json};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub const UBUNTU: &str = "aks-ubuntu-containerd-24.04-gen2";
pub const FEW: &str = "--from out ubuntu-24.04-gen2 acl-gen2-tl windows-2022-gen2";
const LINUX_FLAGS: &str = r#""--anonymous-auth=false", "--authentication-token-webhook=true", "--authorization-mode=Webhook",
    "--enforce-node-allocatable=pods", "--eviction-hard=memory.available<100Mi,nodefs.available<1%",
    "--feature-gates=RotateKubeletServerCertificate=true", "--kube-reserved=cpu=100m,memory=200Mi", "--max-pods=30",
    "--pod-max-pids=-1", "--protect-kernel-defaults=true", "--read-only-port=0",
    "--resolv-conf=/run/systemd/resolve/resolv.conf", "--rotate-server-certificates=true""#;
const WINDOWS_FLAGS: &str = r#""--cgroups-per-qos=false", "--enforce-node-allocatable=",
    "--feature-gates=RotateKubeletServerCertificate=true", "--max-pods=30", "--resolv-conf=",
    "--rotate-server-certificates=true""#;

/// The usual request, as a person would write it.
fn usual_config(plugin: &str, flags: &str, acr: bool) -> String {
    format!(
        r#"format = 1
base = {{ kubernetes_version = "1.34", network_plugin = "{plugin}" }}
cluster = {{ server = "https://cluster.example:443", ca = "ca.crt", dns = "10.0.0.53", pod_cidrs = ["10.244.0.0/16"] }}
[node]
taints = ["a=b:NoSchedule", "c:PreferNoSchedule"]
kubelet_flags = [{flags}]
[node.labels]
agentpool = "general"
"example.com/Team" = "Blue"
"kubernetes.azure.com/agentpool" = "general"
"kubernetes.azure.com/kubelet-serving-ca" = "cluster"
[azure]
tenant_id = "{ID}"
subscription_id = "{ID}"
identity = "{ID}"
resource_group = "nodes"
location = "eastus"
acr = {acr}
vnet_name = "aks-vnet-12345678"
subnet_name = "aks-subnet"
security_group_name = "aks-agentpool-12345678-nsg"
route_table_name = "aks-agentpool-12345678-routetable"
[azure.extra]
loadBalancerSku = "standard"
maximumLoadBalancerRuleCount = 148
cloudProviderBackoff = true
cloudProviderRateLimitQPS = 2.5
disableOutboundSNAT = false
"#
    )
}

#[test]
fn a_reply_is_what_vhd_node_writes_for_a_node_and_for_a_bake() {
    let home = Project::empty();
    let service = home.serve(FEW);
    let linux = usual_config("bridge", LINUX_FLAGS, false);
    let windows = usual_config("none", WINDOWS_FLAGS, true);
    for (target, request, config, start) in [
        (
            "ubuntu-24.04-gen2",
            linux_request(UBUNTU),
            &linux,
            "#cloud-config",
        ),
        (
            "acl-gen2-tl",
            linux_request("aks-acl-gen2-tl"),
            &linux,
            r#"{"ignition""#,
        ),
        ("windows-2022-gen2", windows_request(), &windows, "{"),
    ] {
        for (flag, is_bake) in [("", false), ("--bake", true)] {
            let project = with_config(Project::empty(), config);
            project
                .vhd(&format!("node {target} pool.toml --out data {flag}"))
                .succeeds();
            let request = with(request.clone(), json!({ "PreProvisionOnly": is_bake }));
            let reply = service.post(BOOTSTRAP, &request);
            assert_eq!(
                reply.custom_data(),
                project.read("data/custom-data"),
                "{target} {flag}"
            );
            assert!(reply.custom_data().starts_with(start));
            let settings = read_json(project.path("data/protected-settings.json"));
            assert_eq!(reply.json()["CSE"], settings["commandToExecute"]);
            assert_eq!(reply.text.contains(TOKEN), !is_bake);
            assert_eq!(
                reply.text.contains(" --bake") || reply.text.contains(" -Bake"),
                is_bake
            );
            assert!(reply.warnings.iter().all(|it| !it.contains("unknown")));
        }
    }
    let bake = json!({ "PreProvisionOnly": true, "KubeletClientTLSBootstrapToken": null });
    let config = service
        .post(BOOTSTRAP, &with(linux_request(UBUNTU), bake))
        .config();
    assert!(config["cluster"].is_null() && config["azure"].is_null());
    assert_eq!(config["node"]["labels"], json!({}));
}

#[test]
fn each_field_that_is_read_reaches_the_config() {
    let project = Project::empty();
    let service = project.serve(FEW);
    let pem = BASE64_STANDARD.encode(CERTIFICATE.replace('\n', "\r\n"));
    let subnet = "/subscriptions/s/resourceGroups/net/providers/Microsoft.Network/virtualNetworks/v/subnets/n";
    let on_azure = |more| with(json!({ "TenantID": ID }), more);
    let flags = |flags| json!({ "KubeletConfig": flags });
    let custom = json!({ "cpuCfsQuota": false, "cpuCfsQuotaPeriod": "50ms", "containerLogMaxSizeMB": 20, "allowedUnsafeSysctls": ["net.*"] });
    let custom = with(
        flags(json!({ "--cpu-cfs-quota": "true", "--v": "2" })),
        json!({ "AgentPoolProfile": { "customKubeletConfig": custom } }),
    );
    let master = |address| properties(json!({ "hostedMasterProfile": { "ipAddress": address } }));
    #[rustfmt::skip]
    let cases = [
        (json!({}), "/azure", json!(null)),
        (json!({}), "/base/network_plugin", json!("bridge")),
        (kubernetes_config(json!({ "networkPlugin": "none" })), "/base/network_plugin", json!("none")),
        (kubernetes_config(json!({ "dnsServiceIP": "10.0.0.10" })), "/cluster/dns", json!("10.0.0.10")),
        (master("10.1.2.3"), "/cluster/server", json!("https://10.1.2.3:443")),
        (master("fd00::1"), "/cluster/server", json!("https://[fd00::1]:443")),
        (json!({ "CSETimeout": 61 }), "/timeout_seconds", json!(120)),
        (json!({ "CSETimeout": 21601 }), "/timeout_seconds", json!(900)),
        (json!({ "CSETimeout": -1 }), "/timeout_seconds", json!(900)),
        (json!({ "CustomCATrustConfig": { "customCATrustCerts": [pem] }, "HTTPProxyConfig": { "trustedCa": pem } }), "/base/trusted_cas", json!([CERTIFICATE, CERTIFICATE])),
        (custom.clone(), "/node/kubelet", json!({
            "cpuCFSQuota": false, "cpuCFSQuotaPeriod": "50ms", "featureGates": { "CustomCPUCFSQuotaPeriod": true },
            "containerLogMaxSize": "20M", "allowedUnsafeSysctls": ["net.*"],
        })),
        (custom, "/node/kubelet_flags", json!(["--v=2"])),
        (flags(json!({ "--node-labels": "a=B,c=" })), "/node/labels", json!({ "a": "B", "c": "" })),
        (flags(json!({ "--hostname-override": "one" })), "/node/name", json!("one")),
        (flags(json!({ "--cluster-dns": "10.0.0.1,10.0.0.2" })), "/node/kubelet_flags", json!(["--cluster-dns=10.0.0.1,10.0.0.2"])),
        (flags(json!({ "--node-status-report-frequency": "5m" })), "/node/kubelet/nodeStatusReportFrequency", json!("5m")),
        (flags(json!({ "--cloud-provider": "external" })), "/node/kubelet_flags", json!(["--cloud-provider=external"])),
        (flags(json!({ "--azure-container-registry-config": "/etc/kubernetes/azure.json" })), "/azure/acr", json!(true)),
        (on_azure(json!({})), "/node/kubelet_flags", json!(["--cloud-provider="])),
        (on_azure(json!({})), "/azure/cloud_config/vmType", json!("standard")),
        (on_azure(json!({ "PrimaryScaleSetName": "set" })), "/azure/cloud_config/primaryScaleSetName", json!("set")),
        (on_azure(json!({ "CloudSpecConfig": { "cloudName": "AzureChinaCloud" } })), "/azure/cloud_config/cloud", json!("AzureChinaCloud")),
        (on_azure(json!({ "AgentPoolProfile": { "vnetSubnetID": subnet } })), "/azure/cloud_config/vnetResourceGroup", json!("net")),
    ];
    for (change, place, expected) in cases {
        let config = service
            .post(BOOTSTRAP, &with(least_request(UBUNTU), change.clone()))
            .config();
        assert_eq!(
            config.pointer(place).unwrap_or(&Value::Null),
            &expected,
            "{change}"
        );
    }

    let secret = "~a.Secret_of-the~node";
    let principal =
        properties(json!({ "servicePrincipalProfile": { "clientId": ID, "secret": secret } }));
    let request = with(linux_request(UBUNTU), principal);
    let reply = service.post(BOOTSTRAP, &request);
    assert!(
        reply
            .text
            .contains(&format!("NODE_CLIENT_SECRET='{secret}';"))
    );
    assert_eq!(reply.config()["azure"]["cloud_config"]["aadClientId"], ID);
    assert!(!reply.config().to_string().contains(secret));
    let managed = with(
        request,
        kubernetes_config(json!({ "useManagedIdentity": true })),
    );
    assert!(!service.post(BOOTSTRAP, &managed).text.contains(secret));
}

#[test]
fn all_that_a_node_would_lack_is_named_at_once() {
    let project = Project::empty();
    let service = project.serve(FEW);
    let refused = |request: Value, change, phrases: &[&str]| {
        service
            .post(BOOTSTRAP, &with(request, change))
            .refuses(phrases);
    };
    let pool = json!({
        "osType": "Windows", "customNodeLabels": { "node-role.kubernetes.io/agent": "" },
        "customLinuxOSConfig": { "transparentHugePageEnabled": "never", "sysctls": { "vmSwappiness": 0 } },
        "localDNSProfile": { "enableLocalDNS": true },
    });
    let flags = json!({ "--kubeconfig": "/mine", "--cloud-provider": "azure", "--enforce-node-allocatable": "pods,kube-reserved", "--v": "a b" });
    #[rustfmt::skip]
    refused(
        linux_request(UBUNTU),
        json!({
            "enablenvidia": true, "SSHStatus": 1, "IsARM64": true, "FIPSEnabled": true, "OSSKU": "Flatcar", "CSETimeout": "900",
            "HTTPProxyConfig": { "httpProxy": "http://proxy" }, "CloudSpecConfig": { "cloudName": "UnknownCloud" },
            "AgentPoolProfile": pool, "KubeletConfig": flags, "KubeletClientTLSBootstrapToken": null,
        }),
        &[
            "`EnableNvidia` is not supported", "`SSHStatus`", "`IsARM64` does not fit", "`FIPSEnabled`", "`OSSKU`",
            "`CSETimeout` must be a whole number", "`HTTPProxyConfig.httpProxy`", "`CloudSpecConfig.cloudName`",
            "`AgentPoolProfile.osType`", "customNodeLabels[node-role.kubernetes.io/agent]`",
            "customLinuxOSConfig.transparentHugePageEnabled`", "customLinuxOSConfig.sysctls`", "enableLocalDNS`",
            "`KubeletConfig[--kubeconfig]`", "[--cloud-provider]`", "[--enforce-node-allocatable]`", "[--v]` is wrong",
            "`KubeletClientTLSBootstrapToken` is missing",
        ],
    );
    let windows_only = properties(
        json!({ "windowsProfile": { "enableCSIProxy": true }, "featureFlags": { "enableWinDSR": true } }),
    );
    service
        .post(
            BOOTSTRAP,
            &with(linux_request(UBUNTU), windows_only.clone()),
        )
        .json();
    refused(
        windows_request(),
        windows_only,
        &["enableCSIProxy`", "enableWinDSR`"],
    );
    refused(
        windows_request(),
        kubernetes_config(json!({ "networkPlugin": "kubenet" })),
        &["networkPlugin`"],
    );
    let version = properties(json!({ "orchestratorProfile": { "orchestratorVersion": "1.20.1" } }));
    refused(
        linux_request(UBUNTU),
        version.clone(),
        &["has no Kubernetes 1.20.1; it has: 1."],
    );
    refused(
        least_request("unknown"),
        json!({}),
        &["`AgentPoolProfile.distro` names no distro"],
    );
    refused(
        least_request("CustomizedImageKata"),
        json!({}),
        &["names no distro"],
    );
    refused(
        json!({}),
        json!({}),
        &["`AgentPoolProfile.distro` is missing"],
    );
    refused(
        least_request(UBUNTU),
        json!({ "TenantID": ID, "tenantid": "other" }),
        &["`TenantID` is given twice"],
    );
    let large = BASE64_STANDARD.encode(CERTIFICATE.replace("QUJD", &"QUJD".repeat(20_000)));
    refused(
        least_request(UBUNTU),
        json!({ "HTTPProxyConfig": { "trustedCa": large } }),
        &["Azure takes at most 65535"],
    );

    // What the caller's own image has is not known, and AKS's kubelet is as good as the image's.
    let binaries = |version| {
        kubernetes_config(json!({ "customKubeBinaryURL":
        format!("https://packages.aks.azure.com/kubernetes/v{version}/binaries/kubernetes-node-linux-amd64.tar.gz") }))
    };
    let own = with(least_request("CustomizedImage"), version);
    let reply = service.post(
        BOOTSTRAP,
        &with(
            with(own.clone(), binaries("1.20.1")),
            json!({ "SIGConfig": null }),
        ),
    );
    assert_eq!(
        (&reply.json()["SigImageConfig"], reply.warnings.len()),
        (&Value::Null, 0)
    );
    refused(own, binaries("1.20.2"), &["customKubeBinaryURL`"]);
}

#[test]
fn a_field_is_passed_over_only_if_it_is_unknown_or_the_workspace_says_so() {
    let project =
        Project::extending("serve.ignore = ['AgentPoolProfile.localDNSProfile.enableLocalDNS']");
    let more = json!({ "AgentPoolProfile": { "localDNSProfile": { "enableLocalDNS": true }, "later": 1, "empty": "" } });
    let reply = project
        .serve(FEW)
        .post(BOOTSTRAP, &with(least_request("CustomizedImage"), more));
    assert_eq!(reply.status, 200);
    assert_eq!(
        reply.warnings,
        ["`AgentPoolProfile.later` is unknown, and was ignored"]
    );
    for (path, phrase) in [
        ("EnableNvida", "did you mean `EnableNvidia`"),
        ("TenantID", "can be ignored"),
    ] {
        let project = Project::extending(&format!("serve.ignore = ['{path}']"));
        project
            .vhd(&format!("serve --addr 127.0.0.1:0 {FEW}"))
            .exits(2, &[phrase, "vhd.toml:3"]);
    }
}
