#!/bin/bash
# Runs basePrep alone, and fails unless the machine is then fit to capture. Build time only.
# The node's name, the cluster and the token are canaries, for which the disk is searched later.
set -euo pipefail

readonly SCRIPTS=/opt/azure/containers
readonly RESULT=/var/log/azure/aks/provision.json
readonly CONFIG=/run/vhd-bake-config.json

fail() {
    echo "$*"
    exit 1
}

jq '.node.name = env.NODE_NAME | .cluster = {server: "https://\(env.CLUSTER_SERVER)", ca: env.CLUSTER_CA, dns: null}' \
    "$VHD_STAGING/node-config.json" >"$CONFIG"

# Hooks get the variables that they get on a node, and the way to the network.
[[ ! -e $VHD_STAGING/lib/network.sh ]] || bash "$VHD_STAGING/lib/network.sh" set-up
status=0
env -u CLUSTER_SERVER -u CLUSTER_CA "$SCRIPTS/provision_start.sh" --bake --config "$CONFIG" \
    --timeout "$(jq .timeout_seconds "$CONFIG")" >/dev/null || status=$?
cat /var/log/azure/cluster-provision.log

outcome=$(jq -r '"\(.Mode) \(.ExitCode) \(.ExitName): \(.Error)"' "$RESULT") || fail "basePrep left no result"
[[ $status == 0 && $outcome == "bake 0 "* ]] || fail "basePrep failed with ${outcome#* }"
[[ -f $SCRIPTS/base_prep.complete && ! -e $SCRIPTS/provision.complete ]] || fail "the markers are not those of a bake"
[[ $(systemctl is-active kubelet) == inactive ]] || fail "kubelet was started in the bake"
! systemctl is-enabled --quiet kubelet || fail "kubelet was enabled in the bake, and would start before nodePrep"
rm "$RESULT" "$CONFIG"

# Hooks may add packages and images, so the records are taken again, with the parent's components.
rm "$SCRIPTS/image-bom.json"
