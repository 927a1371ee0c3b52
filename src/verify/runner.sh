#!/bin/bash
# Runs an image's checks, as root. `vhd test` adds their files and the calls below, and runs it.
# Run Command on Azure keeps only the last 4 kB of output, so messages are cut short.
set -uo pipefail
exec 2>&1

FOLDER=$(mktemp -d)
trap 'rm -rf "$FOLDER"' EXIT
export VHD_BUILD_RECORD=$FOLDER/build.json
REPORTED=0

# report pass|fail|skip MILLISECONDS NAME [WHY]
report() {
    local why=${4:-}
    why=${why//$'\n'/ | }
    echo "vhd-check $1 $2 $3 ${why:0:400}"
    REPORTED=$((REPORTED + 1))
}

run() {
    local folder=$FOLDER/checks/$1 began=${EPOCHREALTIME/[.,]/} status=0 variables line interpreter=(bash -e)
    mapfile -d '' variables <"$folder/env"
    read -r line <"$folder/script"
    [[ $line != '#!'* ]] || read -ra interpreter <<<"${line#??}"
    # Through its interpreter, because /tmp may be mounted noexec.
    timeout --verbose 10m env -- "${variables[@]}" "${interpreter[@]}" "$folder/script" \
        </dev/null >"$folder/output" 2>&1 || status=$?
    echo "$(((${EPOCHREALTIME/[.,]/} - began) / 1000))" >"$folder/milliseconds"
    return "$status"
}

# check NAME...: runs them side by side, and reports them in order.
check() {
    local name status
    local -A processes
    for name in "$@"; do
        run "$name" &
        processes[$name]=$!
    done
    for name in "$@"; do
        status=0
        wait "${processes[$name]}" || status=$?
        judge "$name" "$status"
    done
}

# judge NAME STATUS
judge() {
    local name=$1 status=$2 line rest=() failed='' passed='' skipped='' milliseconds=0
    while IFS= read -r line || [[ -n $line ]]; do
        if [[ $line =~ ^ok\ ([[:alnum:]._-]+)$ ]]; then
            passed=yes
            report pass 0 "$name/${BASH_REMATCH[1]}"
        elif [[ $line =~ ^not\ ok\ ([[:alnum:]._-]+)(:\ (.*))?$ ]]; then
            failed+=" ${BASH_REMATCH[1]}"
            report fail 0 "$name/${BASH_REMATCH[1]}" "${BASH_REMATCH[3]}"
        elif [[ $line =~ ^skip\ ([[:alnum:]._-]+):\ (.*)$ ]]; then
            skipped=${BASH_REMATCH[2]:-skipped}
            report skip 0 "$name/${BASH_REMATCH[1]}" "${BASH_REMATCH[2]}"
        elif [[ $line == 'not ok'* ]]; then
            failed+=${line#not ok}
        else
            rest+=("$line")
        fi
    done <"$FOLDER/checks/$name/output"
    read -r milliseconds <"$FOLDER/checks/$name/milliseconds"
    if [[ -n $failed ]]; then
        report fail "$milliseconds" "$name" "failed:$failed"
    elif ((status != 0)); then
        report fail "$milliseconds" "$name" "status $status: $(printf '%s\n' "${rest[@]}" | tail -n 5)"
    elif [[ -n $skipped && -z $passed ]]; then
        report skip "$milliseconds" "$name" "$skipped"
    else
        report pass "$milliseconds" "$name"
    fi
}
