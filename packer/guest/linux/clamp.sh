#!/bin/bash
# Sets each file time that is later than the one in `epoch`, beside this script, back to that.
# Build time only. It runs from /run after the last step, and again when the services have stopped.
set -euo pipefail

clamp() {
    local epoch mount mounts=()
    epoch=$(<"${0%/*}/epoch")
    # What a container has from its host lies in /run.
    while read -r mount; do
        [[ $mount == /run/* || ! -w $mount ]] || mounts+=("$mount")
    done < <(findmnt --list --noheadings --output TARGET --types ext4,xfs,btrfs,vfat)
    ((${#mounts[@]} > 0)) || return
    # A mount point shows the time of what is mounted on it, which may be memory or read-only.
    find "${mounts[@]}" -xdev -ignore_readdir_race -newermt "@$epoch" \
        \( -fstype ext4 -o -fstype xfs -o -fstype btrfs -o -fstype vfat \) -print0 |
        xargs --null --no-run-if-empty touch --no-create --no-dereference --date "@$epoch"
}

# Units stop in the reverse of their order, and whatever has a folder in /tmp follows tmpfiles.
clamp_at_shutdown() {
    systemd-run --quiet --unit vhd-clamp --remain-after-exit --property DefaultDependencies=no \
        --property After=local-fs.target --property Conflicts=shutdown.target \
        --property 'Before=systemd-tmpfiles-setup.service sysinit.target shutdown.target' \
        --property "ExecStop=$BASH $0 --again" true
}

# journald outlives every unit, and would go on writing.
journalctl --relinquish-var || true
clamp || echo "vhd-warning some files keep a time after SOURCE_DATE_EPOCH; see build.log"
[[ ${1:-} == --again ]] || clamp_at_shutdown
