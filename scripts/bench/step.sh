#!/bin/bash
# Runs steps of the plan in a reference build's guest, as root, and prints when each ran.
# `record` and `finish` are not steps, and count as time outside the scripts on every side.
set -euo pipefail
readonly STAGING=/var/lib/vhd-build
export HOME=/root LC_NUMERIC=C
cd /

run() {
    local shared own
    mapfile -d '' shared <"$STAGING/env"
    mapfile -d '' own <"$1/env"
    env "${shared[@]}" "${own[@]}" "$1/script"
}

for name in "$@"; do
    start=$EPOCHREALTIME
    case $name in
    record) run "$STAGING/record" ;;
    finish)
        rm -rf "$STAGING" /usr/lib/systemd/system-generators/vhd-login
        fstrim /
        systemd-run --quiet --path-property PathExists=/dev/shm/power-off systemctl poweroff
        ;;
    *)
        run "$STAGING/steps/$name"
        printf '\nscript-ran %s %s\n' "$start" "$EPOCHREALTIME"
        ;;
    esac
done
