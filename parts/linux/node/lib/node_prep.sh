# shellcheck shell=bash
# The second phase of provisioning: what is particular to this node, secret or expiring.
# Runs on every node, never in a bake.

# shellcheck source-path=SCRIPTDIR
source "${BASH_SOURCE[0]%/*}/kubelet.sh"
source "${BASH_SOURCE[0]%/*}/settings.sh"

API_SERVER_TRIES=30
CERTIFICATE_TRIES=1500
HEALTH_TRIES=240
# kubelet opens this last, when it has accepted the machine's resources and made its cgroups.
DEVICE_SOCKET=$KUBELET_DIR/device-plugins/kubelet.sock

# After `vhd machine upgrade`, the certificate of the machine before stands in for a token.
keeps_identity() {
    [[ -n ${NODE_KEEPS_IDENTITY:-} ]]
}

nodePrep() {
    local server
    if keeps_identity; then
        [[ -s $CLIENT_CERTIFICATE ]] || fail "$ERR_CONFIG_INVALID" "the node has no certificate to keep"
    else
        [[ -n ${BOOTSTRAP_TOKEN:-} ]] || fail "$ERR_CONFIG_INVALID" "BOOTSTRAP_TOKEN is not set"
    fi
    read_settings
    server=${SETTINGS[server]}
    [[ -n $server ]] || fail "$ERR_CONFIG_INVALID" "the node config names no cluster"
    write_credentials "$server"
    write_kubelet_settings
    configure_azure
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
    read_settings
    printf '%s\n' "${SETTINGS[cluster_ca]}" | write_file 0644 "$KUBERNETES_DIR/certs/ca.crt"
    printf '{
    "apiVersion": "v1", "kind": "Config", "current-context": "bootstrap",
    "clusters": [{"name": "cluster", "cluster": {"server": "%s", "certificate-authority": "/etc/kubernetes/certs/ca.crt"}}],
    "users": [{"name": "bootstrap", "user": %s}],
    "contexts": [{"name": "bootstrap", "context": {"cluster": "cluster", "user": "bootstrap"}}]
}\n' "$1" "${SETTINGS[bootstrap_user]}" | write_file 0600 "$KUBELET_DIR/bootstrap-kubeconfig"
}

write_kubelet_settings() {
    read_settings
    mkdir -p "$KUBERNETES_DIR/manifests"
    printf '%s\n' "${SETTINGS[kubelet_config]}" | write_file 0600 "$KUBERNETES_DIR/kubelet-config.json"
}

# Leaves `CURL_STATUS HTTP_STATUS` in the caller's `answer`. The token stays off the command line.
ask_api_server() {
    local status=0 login=(--header @-)
    ! keeps_identity || login=(--cert "$CLIENT_CERTIFICATE")
    answer=$({ keeps_identity || printf 'Authorization: Bearer %s\n' "$BOOTSTRAP_TOKEN"; } |
        curl --silent --show-error --max-time 10 --output /dev/null --write-out '%{http_code}' \
            "${login[@]}" --cacert "$KUBERNETES_DIR/certs/ca.crt" "$1/version") || status=$?
    answer="$status $answer"
    [[ $answer == "0 200" || $answer == "0 403" ]]
}

check_api_server() {
    local answer credential="the bootstrap token"
    ! keeps_identity || credential="the node's certificate"
    retry "$API_SERVER_TRIES" 2 ask_api_server "$1" && return
    case $answer in
    "0 401") fail "$ERR_TOKEN_REFUSED" "$1 refuses $credential" ;;
    "6 "*) fail "$ERR_API_SERVER_NAME_UNKNOWN" "the name of $1 does not resolve" ;;
    "60 "*) fail "$ERR_API_SERVER_UNREACHABLE" "the cluster's CA does not vouch for $1" ;;
    *) fail "$ERR_API_SERVER_UNREACHABLE" "cannot reach $1 (curl and HTTP status: $answer)" ;;
    esac
}

health_url() {
    read_settings
    echo "${SETTINGS[health_url]}"
}

# kubelet gets its certificate, and even answers, before it has checked all of the machine. So one
# process must get as far as its socket, and be healthy three times running.
await_healthy_kubelet() {
    local url try process last='' streak=0 processes=0
    url=$(health_url)
    for ((try = 0; try < HEALTH_TRIES && processes < 4; try++)); do
        process=$(systemctl show --value --property MainPID kubelet)
        [[ $process == "$last" || $process == 0 ]] || last=$process streak=0 processes=$((processes + 1))
        if [[ $process != 0 && -e $DEVICE_SOCKET ]] &&
            { [[ -z $url ]] || curl --silent --fail --max-time 10 --noproxy '*' --output /dev/null "$url"; }; then
            ((++streak < 3)) || return 0
        else
            streak=0
        fi
        if [[ -e $DEVICE_SOCKET ]]; then sleep 0.5; else retry 6 0.1 test -e "$DEVICE_SOCKET" || true; fi
    done
    return 1
}

fail_with_kubelets_log() {
    journalctl --no-pager --output cat --lines 10 --unit kubelet || true
    fail "$ERR_KUBELET_START_FAILED" "$1"
}

# Only here, with the new token proved, does a working node lose its credentials. The unit starts only if
# /etc/default/kubelet exists, so that file is written last.
start_kubelet() {
    : >"$STATE/kubelet-replaced"
    retire_kubelet
    rm -f "$KUBELET_DIR/kubeconfig" "$DEVICE_SOCKET"
    keeps_identity || rm -f "$KUBELET_DIR"/pki/kubelet*
    write_kubelet_environment KUBELET_FLAGS
    systemctl --no-reload enable containerd kubelet || fail "$ERR_SERVICE_START_FAILED" "cannot enable kubelet"
    systemctl start containerd || fail "$ERR_SERVICE_START_FAILED" "containerd did not start"
    systemctl restart kubelet || fail_with_kubelets_log "kubelet did not start"
    retry "$CERTIFICATE_TRIES" 0.2 test -s "$CLIENT_CERTIFICATE" ||
        fail_with_kubelets_log "kubelet did not get its client certificate"
    await_healthy_kubelet || fail_with_kubelets_log "kubelet is not healthy"
}
