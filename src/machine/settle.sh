#!/bin/sh
# Leaves running the side that `active` names, and removes the other. Runs on a machine's host, under
# the lock of `vhd machine`. It needs no `vhd`, and can be cut short and repeated at any point.
set -eu
cd "${0%/*}"

active=$(readlink active) || active=
others=
for side in kube1 kube2; do
    [ "$side" = "$active" ] || [ ! -e "$side.json" ] || others="$others $side"
done
for side in $others; do
    # A unit with a bad setting cannot be stopped, and has never run.
    systemctl stop "systemd-nspawn@$side.service" ||
        [ "$(systemctl show --value --property ActiveState "systemd-nspawn@$side.service")" = inactive ]
    systemctl reset-failed "systemd-nspawn@$side.service" 2>/dev/null || true
done
# A reset needs the root of a start that was cut short.
[ -n "$active" ] || [ "${1:-}" = --remove-all ] || exit 0

start() {
    [ -z "$active" ] || systemctl start "systemd-nspawn@$active.service"
}

# If it fails now, that may be for want of the room that the other side takes.
start || true
for side in $others; do
    rm -rf --one-file-system "/var/lib/machines/$side" "/var/lib/machines/.#$side.lck" "$side.conf" \
        "/etc/systemd/nspawn/$side.nspawn" "/etc/systemd/system/systemd-nspawn@$side.service.d/vhd.conf"
    rmdir "/etc/systemd/system/systemd-nspawn@$side.service.d" 2>/dev/null || true
    # Last, since it is what says that the rest is ours.
    sync --file-system /var/lib/machines /etc
    rm "$side.json"
done
start
