#!/bin/bash
# Serves `vhd shell --failed`, as root in a throw-away guest. It lies in memory, beside any secrets.
#
#   debug.sh run OPERATION...          as the build's runner would
#   debug.sh enter STEP [COMMAND...]   with the variables of that step
set -euo pipefail
shopt -s nullglob

readonly KIT=/dev/shm/vhd-debug STAGING=/var/lib/vhd-build

# The runner removes itself, and the secrets that it takes.
run() {
    local file
    for file in "$KIT"/vhd-secret-*; do
        cp -p "$file" /dev/shm/
    done
    cp "$KIT/run.sh" "$KIT/running.sh"
    exec bash "$KIT/running.sh" "$@"
}

# shellcheck disable=SC2317 # for the user's shell
rerun() {
    bash /dev/shm/vhd-debug/debug.sh run "step:$VHD_STEP" | sed -u '/^vhd-begin /d; s/^vhd-failed-at \([0-9]*\) \(.*\)/at \2:\1/'
    return "${PIPESTATUS[0]}"
}

enter() {
    local folder=$STAGING/steps/$1 shared own names name value
    mapfile -d '' shared <"$STAGING/env"
    mapfile -d '' own <"$folder/env"
    read -ra names <"$folder/secrets" || true
    for name in "${names[@]}"; do
        [[ -e $KIT/vhd-secret-$name ]] || continue
        value=$(cut -d: -f2 "$KIT/vhd-secret-$name" | base64 -d && echo .)
        export "$name=${value%.}"
    done
    export HOME=/root DEBIAN_FRONTEND=noninteractive DPKG_FORCE=security-mac,downgrade,confold
    export VHD_STEP=$1 VHD_STEP_SCRIPT=$folder/script
    export -f rerun
    shift
    (($# > 0)) || set -- bash
    umask 022
    cd /
    exec env -- "${shared[@]}" "${own[@]}" "$@"
}

"$@"
