#!/bin/bash
# Provisions this machine, publishes the result and exits by it. Runs on a node, as the Custom
# Script Extension's command, and in a bake.
#
#   BOOTSTRAP_TOKEN=... provision_start.sh [--bake] [--config FILE] [--timeout SECONDS]
#
# There is no `set -e`: whatever fails, a result is published.
# shellcheck source-path=SCRIPTDIR
set -uo pipefail

source "${BASH_SOURCE[0]%/*}/lib/common.sh"
source "${BASH_SOURCE[0]%/*}/lib/hotfix.sh"
source "${BASH_SOURCE[0]%/*}/lib/previous.sh"
source "${BASH_SOURCE[0]%/*}/lib/result.sh"

MODE=node
TIMEOUT=900
export NODE_CONFIG=$HOME_DIR/node-config.json

read_arguments() {
    while (($# > 0)); do
        case $1 in
        --bake) MODE=bake ;;
        --config) NODE_CONFIG=${2:-} && shift ;;
        --timeout) TIMEOUT=${2:-} && shift ;;
        *) TIMEOUT= && break ;;
        esac
        shift
    done
    [[ $TIMEOUT =~ ^[1-9][0-9]*$ ]] && return
    echo "usage: ${0##*/} [--bake] [--config FILE] [--timeout SECONDS]" >&2
    exit "$ERR_USAGE"
}

# From here on, nothing that an earlier attempt left can pass for this one's.
begin_attempt() {
    mkdir -p "$STATE" "${RESULT%/*}"
    exec 9>>"$STATE/lock"
    flock 9
    read -r ATTEMPT </proc/sys/kernel/random/uuid
    echo "$ATTEMPT" >"$STATE/attempt"
    rm -f "$NODE_MARKER" "$RESULT" "$STATE"/{error,phases,hotfixed}
    (umask 077 && : >>"$LOG")
    exec 3>&2
    [[ ! -w $LOG || ! -f $LOG ]] || exec 3>>"$LOG"
    LOG_OFFSET=$(stat --format %s "$LOG") || LOG_OFFSET=0
    STARTED=$EPOCHSECONDS
    SECONDS=0
}

# The extension may start before cloud-init has written the custom data's files.
provision() {
    until [[ -s $NODE_CONFIG && -n $(jq '.format // empty' "$NODE_CONFIG" 2>/dev/null) ]]; do
        ((SECONDS < TIMEOUT)) || fail "$ERR_CONFIG_MISSING" "$NODE_CONFIG did not arrive with the custom data"
        sleep 0.2
    done
    if [[ -z ${VHD_RESUME:-} ]]; then
        apply_hotfix
        [[ ! -e $STATE/hotfixed ]] || return 0
    fi
    exec timeout --kill-after 10 $((TIMEOUT > SECONDS ? TIMEOUT - SECONDS : 1)) "$HOME_DIR/provision.sh" "$MODE"
}

supervise() {
    local child code=0 signalled=
    provision </dev/null >&3 2>&3 3>&- 9>&- &
    child=$!
    trap 'signalled=yes; kill "$child" 2>/dev/null' TERM INT HUP
    wait "$child" || code=$?
    [[ -z $signalled ]] || { wait "$child"; code=$ERR_KILLED; }
    trap '' TERM INT HUP PIPE
    ((code == 0)) || [[ -s $STATE/error ]] || case $code in
    "$ERR_TIMEOUT") echo "provisioning did not finish in $TIMEOUT seconds" ;;
    *) echo "provisioning ended early, with status $code" ;;
    esac >"$STATE/error"
    return "$code"
}

write_marker() {
    if [[ $MODE == bake ]]; then
        (($1 != 0)) || write_file 0644 "$BASE_MARKER" <<<"$ATTEMPT"
    elif [[ $2 == yes || ! -f $RESULT ]]; then
        # Older readers take this marker as leave to read the result, so never beside a stale one.
        write_file 0644 "$NODE_MARKER" <<<"$ATTEMPT"
    fi
}

main() {
    local code=0 result published=yes
    read_arguments "$@"
    if [[ -n ${VHD_RESUME:-} ]]; then
        read -r ATTEMPT STARTED LOG_OFFSET <<<"$VHD_RESUME"
    else
        begin_attempt
    fi
    supervise || code=$?
    # The hotfix may have replaced this script too. The lock and the log stay open.
    if ((code == 0)) && [[ -z ${VHD_RESUME:-} && -e $STATE/hotfixed ]]; then
        trap - TERM INT HUP PIPE
        VHD_RESUME="$ATTEMPT $STARTED $LOG_OFFSET" exec "$HOME_DIR/provision_start.sh" "$@"
    fi
    ((code == 0)) || restore_previous >&3 2>&3 9>&-
    result=$(make_result "$code" "$MODE" "$ATTEMPT" "$STARTED" "$LOG_OFFSET")
    publish_result "$result" >&3 2>&3 || published=no
    if ! write_marker "$code" "$published" 2>&3 && ((code == 0)); then
        code=$ERR_MARKER_FAILED
        echo "cannot write the marker in $HOME_DIR" >"$STATE/error"
        result=$(make_result "$code" "$MODE" "$ATTEMPT" "$STARTED" "$LOG_OFFSET")
        publish_result "$result" >&3 2>&3 || published=no
    fi
    printf '%s\n' "$result"
    if ((code != 0)) || [[ $published == no ]]; then
        timeout 120 "$HOME_DIR/collect_logs.sh" >&3 2>&3 9>&-
    fi
    exit "$code"
}

main "$@"
