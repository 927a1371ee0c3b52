# shellcheck shell=bash
# Makes and publishes provision.json. Runs on a node.

# shellcheck source-path=SCRIPTDIR
source "${BASH_SOURCE[0]%/*}/common.sh"

OUTPUT_BYTES=3000

machine_id() {
    local id=
    read -r id 2>/dev/null <"$ROOT/etc/machine-id" || true
    echo "$id"
}

unit_start_times() {
    timeout 20 systemctl show --property Id,ExecMainStartTimestamp cloud-init-local cloud-init \
        cloud-final systemd-networkd walinuxagent waagent kubelet 2>/dev/null || true
}

# This attempt's part of the log. Secrets are masked before the cut, which could split one.
output_since() {
    local text
    text=$(tail -c "+$(($1 + 1))" "$LOG" 2>/dev/null | tail -c $((2 * OUTPUT_BYTES)) | tr -d '\0')
    [[ -z ${BOOTSTRAP_TOKEN:-} ]] || text=${text//"$BOOTSTRAP_TOKEN"/***}
    [[ -z ${NODE_CLIENT_SECRET:-} ]] || text=${text//"$NODE_CLIENT_SECRET"/***}
    printf '%s' "$text" | tail -c "$OUTPUT_BYTES"
}

# make_result CODE MODE ATTEMPT STARTED LOG_OFFSET: systemd is asked side by side, while jq starts.
make_result() {
    local error='' phases=''
    [[ $1 == 0 || ! -f $STATE/error ]] || error=$(<"$STATE/error")
    [[ ! -f $STATE/phases ]] || phases=$(<"$STATE/phases")
    jq -n --arg code "$1" --arg name "$(exit_code_name "$1")" --arg error "$error" \
        --arg mode "$2" --arg attempt "$3" --argjson started "$4" --arg machine "$(machine_id)" \
        --arg output "$(output_since "$5")" --arg phases "$phases" \
        --rawfile units <(unit_start_times) \
        --rawfile kernel <(timeout 20 systemctl show --value --property KernelTimestamp 2>/dev/null) \
        --rawfile summary <(timeout 20 systemd-analyze 2>/dev/null) '
        def pairs: split("\n") | map(split("=") | {key: .[0], value: (.[1] // "")} | select(.key)) | from_entries;
        ($units | split("\n\n") | map(pairs | select(.Id)) | INDEX(.Id)) as $by_id
        | def began($unit): $by_id[$unit + ".service"].ExecMainStartTimestamp // "";
        {
            KernelStartTime: ($kernel | rtrimstr("\n")),
            CSEStartTime: ($started | strftime("%a %Y-%m-%d %H:%M:%S UTC")),
            GuestAgentStartTime: ([began("walinuxagent"), began("waagent")] | max)
        } as $times
        | {
            Format: "1", ExitCode: $code, ExitName: $name, Error: $error, Output: $output,
            ExecDuration: (now - $started | floor | tostring),
            Mode: $mode, AttemptId: $attempt, MachineId: $machine, PhaseMilliseconds: ($phases | pairs),
            CloudInitLocalStartTime: began("cloud-init-local"), CloudInitStartTime: began("cloud-init"),
            CloudFinalStartTime: began("cloud-final"), NetworkdStartTime: began("systemd-networkd"),
            SystemdSummary: ($summary | rtrimstr("\n")), BootDatapoints: ($times + {KubeletStartTime: began("kubelet")})
        } + $times'
}

# What is at the path afterwards is this result or, if it can be removed, nothing.
publish_result() {
    [[ -n $1 ]] && printf '%s\n' "$1" | write_file 0644 "$RESULT" && return
    log "cannot publish $RESULT"
    rm -f "$RESULT"
    return 1
}
