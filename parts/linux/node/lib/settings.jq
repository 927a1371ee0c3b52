# All that the phases take from a node config, as names and values that each end in a NUL.
# Arguments: the paths $resolver and $certificate, and $baked, the text of what a bake has applied.

def lines: join("\n");

def kubelet_setting($flag; $written):
    ([.node.kubelet_flags[]? | select(startswith($flag)) | ltrimstr($flag)] | last) // $written | tostring;

def health_url:
    kubelet_setting("--healthz-bind-address="; .node.kubelet.healthzBindAddress // "127.0.0.1") as $address
    | kubelet_setting("--healthz-port="; .node.kubelet.healthzPort // 10248)
    | if . == "0" then "" else "http://\(if $address | contains(":") then "[\($address)]" else $address end):\(.)/healthz" end;

def bootstrap_user:
    if (env.NODE_KEEPS_IDENTITY // "") == "" then {token: env.BOOTSTRAP_TOKEN}
    else {"client-certificate": $certificate, "client-key": $certificate} end;

def kubelet_config: {
    apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration",
    authentication: {anonymous: {enabled: false}, x509: {clientCAFile: "/etc/kubernetes/certs/ca.crt"}},
    authorization: {mode: "Webhook"},
    cgroupDriver: "systemd", rotateCertificates: true, resolvConf: $resolver,
    containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
    clusterDomain: "cluster.local", clusterDNS: [.cluster.dns // empty],
    staticPodPath: "/etc/kubernetes/manifests", volumePluginDir: "/etc/kubernetes/volumeplugins"
} * (.node.kubelet // {});

# The config's own come last, and win.
def kubelet_flags: [
    (.node.labels // {} | to_entries | map("\(.key)=\(.value)") | select(length > 0) | "--node-labels=" + join(",")),
    (.node.taints // [] | select(length > 0) | "--register-with-taints=" + join(",")),
    (select(.azure) | "--cloud-provider=external"),
    (select(.azure.acr) | "--image-credential-provider-bin-dir=/var/lib/kubelet/credential-provider",
        "--image-credential-provider-config=/opt/azure/containers/credential-provider.json"),
    .node.kubelet_flags[]?
] | join(" ");

# For before_kubelet.sh.
def kubelet_variables: [
    (.node | select(.kubelet.failSwapOn != false and all(.kubelet_flags[]?; . != "--fail-swap-on=false")) | "SWAP=off"),
    (select(.base.network_plugin == "bridge")
        | .cluster.pod_cidrs // ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10"]
        | "MASQUERADE_EXCEPT=" + join(","))
] | lines;

def differences_from($old): .base as $new
    | [$old + $new | keys[] | select($old[.] != $new[.])
        | if . == "trusted_cas" then "base.\(.)" else "base.\(.) (baked \($old[.] | tojson), live \($new[.] | tojson))" end]
    | join(", ");

{
    format,
    name: (.node.name // ""),
    kubernetes_version: .base.kubernetes_version,
    network_plugin: .base.network_plugin,
    mirrors: (.base.registry_mirrors // {} | to_entries | map("\(.key) \(.value)") | lines),
    images: (.base.images // [] | lines),
    pull_seconds: ((.timeout_seconds // 900) / 3 | floor),
    cas: (.base.trusted_cas | length),
    to_bake: {format, base},
    unlike_baked: (try differences_from($baked | fromjson | .base | objects // error) catch "unreadable"),
    server: (.cluster.server // ""),
    cluster_ca: .cluster.ca,
    bootstrap_user: bootstrap_user,
    kubelet_config: kubelet_config,
    kubelet_flags: kubelet_flags,
    kubelet_variables: kubelet_variables,
    health_url: health_url,
    acr: .azure.acr
} + (.base.trusted_cas // [] | to_entries | map({key: "ca\(.key)", value}) | from_entries)
| to_entries[] | .key, "\u0000", (.value | tostring), "\u0000"
