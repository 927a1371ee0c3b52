#!/bin/bash
# Waits for provisioning to end, prints its result and exits with its code. Runs on a node.
#
#   provision_wait.sh [--timeout SECONDS]
# shellcheck source-path=SCRIPTDIR
set -euo pipefail

source "${BASH_SOURCE[0]%/*}/lib/common.sh"
source "${BASH_SOURCE[0]%/*}/lib/result.sh"

give_up() {
    echo "$2" >&2
    exit "$1"
}

# Exits, unless there is nothing to report yet. The caller holds the lock, so no attempt is running.
report() {
    local attempt='' code
    [[ ! -f $STATE/attempt ]] || attempt=$(<"$STATE/attempt")
    # After a reboot no attempt is on record, and this machine's last result stands.
    code=$(jq -r --arg attempt "$attempt" --arg machine "$(machine_id)" '
        select(.Mode == "node" and if $attempt == "" then .MachineId == $machine else .AttemptId == $attempt end)
        | .ExitCode' "$RESULT" 2>/dev/null) || true
    if [[ ! $code =~ ^[0-9]{1,3}$ ]] || ((code > 255)); then
        [[ -z $attempt ]] || give_up "$ERR_NO_RESULT" "the last attempt left no result for a node; see $LOG"
        return 0
    fi
    ((code != 0)) || [[ -f $NODE_MARKER ]] ||
        give_up "$ERR_MARKER_FAILED" "provisioning reported success, but did not finish; see $LOG"
    cat "$RESULT"
    exit "$code"
}

main() {
    local timeout=900
    if (($# > 0)); then
        [[ $# == 2 && $1 == --timeout && $2 =~ ^[1-9][0-9]*$ ]] || give_up "$ERR_USAGE" "usage: ${0##*/} [--timeout SECONDS]"
        timeout=$2
    fi
    mkdir -p "$STATE"
    exec 9>>"$STATE/lock"
    while ((SECONDS <= timeout)); do
        if flock --shared --wait 1 9; then
            report
            flock --unlock 9
            sleep 1
        fi
    done
    give_up "$ERR_TIMEOUT" "provisioning did not end in $timeout seconds"
}

main "$@"
