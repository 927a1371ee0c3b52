#!/bin/bash
# The hardening that a mapped file cannot do, for every Linux. Build time only.
set -euo pipefail

# On an OS with a read-only /usr, a file of /etc may be a link into it.
make_editable() {
    [[ ! -L $1 ]] || cp --remove-destination "$(realpath "$1")" "$1"
}

# sshd keeps the first value that it reads, so the drop-ins must come first.
include_sshd_drop_ins() {
    local config=/etc/ssh/sshd_config include='Include /etc/ssh/sshd_config.d/*.conf' scratch
    make_editable "$config"
    [[ $(grep -m1 '^[[:space:]]*[A-Za-z]' "$config") == "$include" ]] || sed -i "1i $include" "$config"

    # A configuration that sshd rejects would lock everyone out of every node.
    scratch=$(mktemp -d -p /dev/shm)
    ssh-keygen -q -t ecdsa -N '' -f "$scratch/key"
    mkdir -p /run/sshd
    "$(command -v sshd)" -t -h "$scratch/key"
    rm -r "$scratch"
}

set_default_umask() {
    make_editable /etc/login.defs
    sed -i -e '/^UMASK[[:space:]]/d' -e '$a UMASK 027' /etc/login.defs
}

forbid_root_password() {
    grep -q '^root:[!*]*[!*]:' /etc/shadow || usermod --password '*' root
}

# restrict MODE PATH...: chmod, for those that exist and are not links.
restrict() {
    local path paths=()
    for path in "${@:2}"; do
        [[ ! -e $path || -L $path ]] || paths+=("$path")
    done
    ((${#paths[@]} == 0)) || chmod "$1" "${paths[@]}"
}

include_sshd_drop_ins
set_default_umask
forbid_root_password
restrict go-rwx /root /etc/ssh/sshd_config /etc/crontab /etc/cron.{d,hourly,daily,weekly,monthly}
restrict g-wx,o-rwx /etc/{shadow,gshadow}{,-}
restrict go-wx /etc/{passwd,group}{,-}
