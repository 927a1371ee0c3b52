# shellcheck shell=bash
# Repeats a command that fails for a passing reason. Build time only.

# patiently TRIES PATTERN COMMAND...
# A failure whose output does not match the extended regex PATTERN is final at once.
patiently() {
    local tries=$1 pattern=$2 try output status pause=${RETRY_SECONDS:-10}
    shift 2
    for ((try = 1; ; try++)); do
        status=0
        # Shown as it comes, and kept in memory: it may hold a secret.
        { output=$(set -o pipefail && "$@" 2>&1 | patiently_echo); } 3>&2 || status=$?
        if ((status == 0 || try >= tries)) || ! grep -qE "$pattern" <<<"$output"; then
            return "$status"
        fi
        echo "try $try of $tries failed; trying again in $pause seconds" >&2
        sleep "$pause"
    done
}

# `tee /dev/stderr` would truncate a log file, and cannot open a socket.
patiently_echo() {
    local line
    while IFS= read -r line || [[ -n $line ]]; do
        printf '%s\n' "$line"
        printf '%s\n' "$line" >&3
    done
}
