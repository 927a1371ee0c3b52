#!/bin/bash
# Succeeds if this machine works as a node, and otherwise says why not. Runs on a node, for `vhd machine`.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail

# shellcheck source=../node/lib/node_prep.sh
source "${BASH_SOURCE[0]%/*}/../lib/node_prep.sh"

readonly NODE_CONFIG=$HOME_DIR/node-config.json

unhealthy() {
    echo "$*"
    exit 1
}

require_kubelet() {
    local url
    systemctl is-active --quiet containerd || unhealthy "containerd is not running"
    systemctl is-active --quiet kubelet || unhealthy "kubelet is not running"
    url=$(health_url)
    [[ -z $url ]] || curl --silent --fail --max-time 10 --noproxy '*' --output /dev/null "$url" ||
        unhealthy "kubelet does not answer $url"
}

# Until this kubelet reports, the Node still has the conditions of the one before.
# A cluster that brings its own network plugin does so only after the node has joined.
require_ready() {
    local node started fault
    started=$(date +%s --date "$(systemctl show --value --property ExecMainStartTimestamp kubelet)")
    node=$(curl --silent --show-error --fail --max-time 10 --cert "$CLIENT_CERTIFICATE" --cacert "$KUBERNETES_DIR/certs/ca.crt" \
        "$(jq -r '"\(.cluster.server | rtrimstr("/"))/api/v1/nodes/\(.node.name)"' "$NODE_CONFIG")" 2>&1) ||
        unhealthy "the API server does not give the Node: $node"
    fault=$(jq -r --argjson started "$started" --slurpfile config "$NODE_CONFIG" '
        [.status.conditions[]? | select(.type == "Ready")][0]
        | if . == null or (.lastHeartbeatTime | fromdate) < $started then "kubelet has not reported to the cluster"
          elif .status == "True" then empty
          elif $config[0].base.network_plugin == "none" and env.NODE_MUST_BE_READY == null
            and (.message | startswith("container runtime network not ready")) then empty
          else "the Node is not ready: \(.message)" end' <<<"$node")
    [[ -z $fault ]] || unhealthy "$fault"
}

require_kubelet
require_ready
