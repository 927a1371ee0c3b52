#!/bin/bash
# Checks that what parts/linux/host sets is in force on a booted image. Runs under `vhd test`.
set -uo pipefail

MAPPED=$(jq -r '.files[].to' "$VHD_BUILD_RECORD")

# judge NAME PATH [SKIP]: runs the function of that name, unless the image was built without that file.
# It does only a part of its work if there is a reason to SKIP.
judge() {
    local findings
    grep -qxF "$2" <<<"$MAPPED" || return 0
    findings=$("${1//-/_}" 2>&1)
    if [[ -n $findings ]]; then
        echo "not ok $1: ${findings//$'\n'/, }"
    elif [[ -n ${3:-} ]]; then
        echo "skip $1: $3"
    else
        echo "ok $1"
    fi
}

# shellcheck disable=SC2317 # `judge` calls them
{
    open_files() {
        local limit
        limit=$(systemctl show --value --property LimitNOFILESoft containerd)
        [[ $limit =~ ^[0-9]{5,7}$ ]] || echo "containers would get $limit open files"
    }

    # The last value that systemd reads wins.
    foreign_routes() {
        systemd-analyze cat-config systemd/networkd.conf | awk -F '[ \t]*=[ \t]*' '
            { sub(/^[ \t]+/, ""); value[$1] = tolower($2) }
            END {
                split("ManageForeignRoutes ManageForeignRoutingPolicyRules", keys, " ")
                for (at in keys) if (value[keys[at]] !~ /^(no|false|off|0)[ \t]*$/) print keys[at] " is on"
            }'
    }

    secondary_addresses() {
        local line python
        read -r line <"$(command -v cloud-init)"
        read -ra python <<<"${line#'#!'}"
        "${python[@]}" -B -c '
import logging
from cloudinit import stages, util
logging.disable()
if util.get_cfg_by_path(stages.Init().cfg, ["datasource", "Azure", "apply_network_config"], True):
    print("cloud-init would put the addresses of pods on eth0")'
    }

    # A container cannot set the time, and a workspace may have chosen another daemon.
    clock() {
        [[ -x /usr/sbin/chronyd ]] || return 0
        grep -qs 'host-clock.d\|^\s*refclock' /etc/chrony.conf /etc/chrony/{chrony.conf,conf.d/*.conf} ||
            echo "chrony would not read the host's clock"
        systemd-detect-virt --quiet --container && return
        systemctl is-active --quiet chronyd || echo "chrony is not running"
        ! grep -qsx hyperv /sys/class/ptp/*/clock_name || chronyc -n sources | grep -q '^#' ||
            echo "the host's clock is not among chrony's sources"
    }

    wire_server() {
        systemctl is-enabled --quiet guard-wire-server || echo "guard-wire-server is not enabled"
        systemd-detect-virt --quiet --container && return
        iptables --wait -C FORWARD -d 168.63.129.16/32 -p tcp --dport 80 -j DROP 2>/dev/null ||
            echo "pods could reach the wire server"
    }
}

judge open-files /etc/systemd/system/containerd.service.d/40-open-files.conf
judge foreign-routes /etc/systemd/networkd.conf.d/60-kubernetes.conf
judge secondary-addresses /etc/cloud/cloud.cfg.d/15-azure-network.cfg
judge clock /etc/systemd/system/host-clock.service "${VHD_NATIVE:-}"
judge wire-server /etc/systemd/system/guard-wire-server.service "${VHD_NATIVE:-}"
