# shellcheck shell=bash
# The second phase of provisioning: what is particular to this node, secret or expiring.
# Runs on every node, never in a bake.

# shellcheck source-path=SCRIPTDIR
source "${BASH_SOURCE[0]%/*}/common.sh"

KUBERNETES_DIR=$ROOT/etc/kubernetes
KUBELET_DIR=$ROOT/var/lib/kubelet
API_SERVER_TRIES=30
CERTIFICATE_TRIES=600

nodePrep() {
    local server
    [[ -n ${BOOTSTRAP_TOKEN:-} ]] || fail "$ERR_CONFIG_INVALID" "BOOTSTRAP_TOKEN is not set"
    server=$(jq -er .cluster.server "$NODE_CONFIG") || fail "$ERR_CONFIG_INVALID" "the node config names no cluster"
    write_credentials "$server"
    write_kubelet_settings
    run_hooks node-prep.d
    check_api_server "$server"
    start_kubelet
}

# An earlier attempt's kubelet must not run, now or after a reboot, on what that attempt wrote.
retire_kubelet() {
    [[ -e $ROOT/etc/default/kubelet ]] || return 0
    rm "$ROOT/etc/default/kubelet"
    systemctl stop kubelet
}

write_credentials() {
    rm -f "$KUBELET_DIR/kubeconfig" "$KUBELET_DIR"/pki/kubelet*
    jq -r .cluster.ca "$NODE_CONFIG" | write_file 0644 "$KUBERNETES_DIR/certs/ca.crt"
    jq -n --arg server "$1" '{
        apiVersion: "v1", kind: "Config", "current-context": "bootstrap",
        clusters: [{name: "cluster", cluster: {server: $server, "certificate-authority": "/etc/kubernetes/certs/ca.crt"}}],
        users: [{name: "bootstrap", user: {token: env.BOOTSTRAP_TOKEN}}],
        contexts: [{name: "bootstrap", context: {cluster: "cluster", user: "bootstrap"}}]
    }' | write_file 0600 "$KUBELET_DIR/bootstrap-kubeconfig"
}

write_kubelet_settings() {
    local resolver=/run/systemd/resolve/resolv.conf
    # The stub's address, 127.0.0.53, means nothing in a pod.
    [[ -e $ROOT$resolver ]] || resolver=/etc/resolv.conf
    mkdir -p "$KUBERNETES_DIR/manifests"
    jq --arg resolver "$resolver" '{
        apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration",
        authentication: {anonymous: {enabled: false}, x509: {clientCAFile: "/etc/kubernetes/certs/ca.crt"}},
        authorization: {mode: "Webhook"},
        cgroupDriver: "systemd", rotateCertificates: true, resolvConf: $resolver,
        containerRuntimeEndpoint: "unix:///run/containerd/containerd.sock",
        clusterDomain: "cluster.local", clusterDNS: [.cluster.dns // empty],
        staticPodPath: "/etc/kubernetes/manifests", volumePluginDir: "/etc/kubernetes/volumeplugins"
    } * .node.kubelet' "$NODE_CONFIG" | write_file 0600 "$KUBERNETES_DIR/kubelet-config.json"
}

# Leaves `CURL_STATUS HTTP_STATUS` in the caller's `answer`. The token stays off the command line.
ask_api_server() {
    local status=0
    answer=$(printf 'Authorization: Bearer %s\n' "$BOOTSTRAP_TOKEN" |
        curl --silent --show-error --max-time 10 --output /dev/null --write-out '%{http_code}' \
            --header @- --cacert "$KUBERNETES_DIR/certs/ca.crt" "$1/version") || status=$?
    answer="$status $answer"
    [[ $answer == "0 200" || $answer == "0 403" ]]
}

check_api_server() {
    local answer
    retry "$API_SERVER_TRIES" 2 ask_api_server "$1" && return
    case $answer in
    "0 401") fail "$ERR_TOKEN_REFUSED" "$1 refuses the bootstrap token" ;;
    "6 "*) fail "$ERR_API_SERVER_NAME_UNKNOWN" "the name of $1 does not resolve" ;;
    "60 "*) fail "$ERR_API_SERVER_UNREACHABLE" "the cluster's CA does not vouch for $1" ;;
    *) fail "$ERR_API_SERVER_UNREACHABLE" "cannot reach $1 (curl and HTTP status: $answer)" ;;
    esac
}

# The unit starts only if /etc/default/kubelet exists, so that file is written last.
start_kubelet() {
    jq -r '.node | [
        "--hostname-override=\(env.NODE_NAME)",
        (.labels | to_entries | map("\(.key)=\(.value)") | select(length > 0) | "--node-labels=" + join(",")),
        (.taints | select(length > 0) | "--register-with-taints=" + join(",")),
        .kubelet_flags[]
    ] | "KUBELET_FLAGS=" + join(" ")' "$NODE_CONFIG" | write_file 0644 "$ROOT/etc/default/kubelet"
    systemctl --no-reload enable containerd kubelet || fail "$ERR_SERVICE_START_FAILED" "cannot enable kubelet"
    systemctl start containerd || fail "$ERR_SERVICE_START_FAILED" "containerd did not start"
    if ! { systemctl restart kubelet && retry "$CERTIFICATE_TRIES" 0.5 test -s "$KUBELET_DIR/pki/kubelet-client-current.pem"; }; then
        journalctl --no-pager --output cat --lines 10 --unit kubelet || true
        fail "$ERR_KUBELET_START_FAILED" "kubelet did not get its client certificate"
    fi
}
