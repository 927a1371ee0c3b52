#!/bin/bash
# Takes the build's times out of the files that would differ between two builds. Build time only.
# It follows `cleanup`, which has stopped containerd, and can be repeated.
set -euo pipefail
shopt -s nullglob

# What linux.toml gives the steps.
readonly FIXED_EPOCH=315619200
readonly EPOCH=${SOURCE_DATE_EPOCH:-$FIXED_EPOCH}
readonly DAY=86400 NEVER_AGES=99999

rewrite_containerd_databases() {
    local databases=(/var/lib/containerd/io.containerd.{metadata.v1.bolt/meta,snapshotter.v1.*/metadata}.d[b])
    ((${#databases[@]} > 0)) || return 0
    if command -v python3 >/dev/null; then
        python3 -BEsS "$VHD_STAGING/lib/same-files/containerd_databases.py" "$EPOCH" "${databases[@]}"
    else
        echo "the image has no python3, so containerd's databases keep the times of this build"
    fi
}

# useradd dates a password by SOURCE_DATE_EPOCH. One that ages would have expired before the image
# first boots, and PAM then refuses the account's SSH keys and cron jobs too.
date_ageing_passwords() {
    local name changed longest
    while IFS=: read -r name _ changed _ longest _; do
        [[ $changed == $((FIXED_EPOCH / DAY)) || $changed == $((EPOCH / DAY)) ]] || continue
        ((changed > 0 && ${longest:-NEVER_AGES} < NEVER_AGES)) || continue
        chage --lastday "$((EPOCHSECONDS / DAY))" "$name"
        echo "vhd-warning the password of $name expires, so /etc/shadow holds the day of this build"
    done <<<"$(</etc/shadow)"
}

rewrite_containerd_databases
date_ageing_passwords
