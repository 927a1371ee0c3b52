#!/bin/bash
# Runs the phases: `provision.sh node` or `provision.sh bake`. Runs on a node, under provision_start.sh.
# shellcheck source-path=SCRIPTDIR
set -euo pipefail

source "${BASH_SOURCE[0]%/*}/lib/common.sh"
source "${BASH_SOURCE[0]%/*}/lib/base_prep.sh"
source "${BASH_SOURCE[0]%/*}/lib/node_prep.sh"
source "${BASH_SOURCE[0]%/*}/lib/previous.sh"

# In a subshell, so that one phase cannot lean on a variable of another.
run_phase() {
    local began=${EPOCHREALTIME/[.,]/}
    log "$1 begins"
    ("$1")
    echo "$1=$(((${EPOCHREALTIME/[.,]/} - began) / 1000))" >>"$STATE/phases"
}

require_baked_settings() {
    read_settings
    case ${SETTINGS[unlike_baked]} in
    '') ;;
    unreadable) fail "$ERR_BAKED_SETTINGS_DIFFER" "cannot read what was baked, in $BAKED_SETTINGS" ;;
    *) fail "$ERR_BAKED_SETTINGS_DIFFER" "this image was baked with other settings: ${SETTINGS[unlike_baked]}" ;;
    esac
}

main() {
    read_settings
    export NODE_NAME=${SETTINGS[name]:-${HOSTNAME,,}} PROVISION_MODE=$1
    # What an attempt that was killed has kept is still the last that worked.
    if [[ ! -e $PREVIOUS ]]; then
        rm -f "$STATE/kubelet-replaced"
        if is_working_node; then keep_previous; else retire_kubelet; fi
    fi
    if [[ -e $BASE_MARKER ]]; then
        require_baked_settings
        log "basePrep was baked into this image: skipped"
    else
        run_phase basePrep
    fi
    if [[ $1 == bake ]]; then
        read_settings
        printf '%s\n' "${SETTINGS[to_bake]}" | write_file 0644 "$BAKED_SETTINGS"
    else
        run_phase nodePrep
    fi
    forget_previous
}

main "$@"
