#!/bin/bash
# Applies a node config before kubeadm runs: `before_kubeadm.sh CONFIG`. Runs on a node whose custom data
# is from `vhd node`. Cluster API's nodes do without it.
set -euo pipefail

# shellcheck source=parts/linux/node/lib/base_prep.sh
source "${BASH_SOURCE[0]%/*}/lib/base_prep.sh"
# shellcheck source=parts/linux/node/lib/kubelet.sh
source "${BASH_SOURCE[0]%/*}/lib/kubelet.sh"

main() {
    local mirrors version wanted
    mkdir -p "$STATE"
    read_lines mirrors mirrors
    export NODE_NAME=${SETTINGS[name]:-${HOSTNAME,,}}
    version=$(<"$ROOT/etc/kubernetes-version") wanted=${SETTINGS[kubernetes_version]}
    [[ $version. == "v$wanted."* ]] || fail "$ERR_KUBELET_MISSING" "the image has Kubernetes $version, and not $wanted"
    trust_certificates "${SETTINGS[cas]}"
    configure_mirrors "${mirrors[@]}"
    [[ ${SETTINGS[network_plugin]} == none && ${SETTINGS[cas]} == 0 ]] ||
        configure_containerd "${SETTINGS[network_plugin]}" "$CONTAINERD_IMPORTS"
    pull_images
    run_hooks base-prep.d
    configure_azure
    jq .node.kubelet "$NODE_CONFIG" | write_file 0600 "$KUBERNETES_DIR/patches/kubeletconfiguration+merge.json"
    write_kubelet_environment KUBELET_EXTRA_ARGS
    # kubeadm looks before kubelet starts.
    ! grep -qx SWAP=off "$ROOT/etc/default/kubelet" || swapoff --all
    run_hooks node-prep.d
}

export NODE_CONFIG=$1
main
