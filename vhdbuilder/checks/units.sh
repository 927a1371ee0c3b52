#!/bin/bash
# Checks the units of an image that has booted and is not yet a node. Runs under `vhd test`.
set -uo pipefail

# report NAME FINDINGS
report() {
    if [[ -z $2 ]]; then echo "ok $1"; else echo "not ok $1: ${2//$'\n'/, }"; fi
}

# A unit with a mistake in it is not loaded, and says so only when it is first needed.
unloadable_units() {
    local units
    mapfile -t units < <(jq -r '.files[] | select(.transient | not) | .to
        | capture("^/etc/systemd/system/(?<name>[^/@]+[.](service|socket|timer|path|mount))$").name' "$VHD_BUILD_RECORD")
    systemctl show --property Id,LoadState containerd.service "${units[@]}" |
        awk -v RS= '!/LoadState=(loaded|masked)/ { $1 = $1; print }'
}

early_kubelet() {
    ! systemctl is-enabled --quiet kubelet || echo "kubelet is enabled"
    ! systemctl is-active --quiet kubelet || echo "kubelet is running"
}

timeout 300 systemctl is-system-running --wait >/dev/null
report none-failed "$(systemctl list-units --failed --plain --no-legend 2>&1 | cut -d' ' -f1)"
report all-load "$(unloadable_units 2>&1)"
report kubelet-waits "$(early_kubelet)"
