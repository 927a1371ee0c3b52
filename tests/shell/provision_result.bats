#!/usr/bin/env bats
# How provision.json and the markers are published.
# shellcheck disable=SC1091,SC2016,SC2154

bats_require_minimum_version 1.5.0
load ../fixtures/node/machine

@test "a normal run prints and publishes one result, and writes only provision.complete" {
    run -0 provision
    [ "$output" = "$(cat "$RESULT")" ]
    [ "$(field ExitCode) $(field ExitName) $(field Error)" = "0 SUCCESS " ]
    [ "$(field BootDatapoints.KubeletStartTime)" = "Mon 2026-01-05 10:00:00 UTC" ]
    [ -f "$SCRIPTS/provision.complete" ]
    [ ! -e "$SCRIPTS/base_prep.complete" ]
}

@test "a reader that polls during many writes sees only whole results" {
    source "$SCRIPTS/lib/result.sh"
    local filler reads=0 seen
    filler=$(printf '%0200000d' 0)
    publish_result "begin $filler end"
    (for _ in {1..100}; do publish_result "begin $filler end"; done) 3>&- &
    while kill -0 $! 2>/dev/null; do
        seen=$(<"$RESULT")
        ((${#seen} == 200010))
        reads=$((reads + 1))
    done
    wait $!
    ((reads > 20))
    [ "$(ls -A "${RESULT%/*}")" = provision.json ]
}

@test "stars, quotes, newlines and spaces survive on disk and on stdout" {
    export TEXT=$'* /*  "two  spaces" \'single\' \\n $(id) %s\n\n\tlast'
    hook node 'printf "%s\n" "$TEXT"'
    run -0 provision
    [[ $(field Output) == *"$TEXT"* ]]
    [[ $(jq -r .Output <<<"$output") == *"$TEXT"* ]]
}

@test "the output is the end of this attempt's log, without the token" {
    hook node 'echo from the first attempt'
    provision
    hook node 'echo "token $BOOTSTRAP_TOKEN"'
    run -0 provision
    [[ $output == *'token ***'* && $output != *"$BOOTSTRAP_TOKEN"* && $output != *"first attempt"* ]]
    hook node 'seq 100000'
    provision
    [ "$(jq '.Output | length' "$RESULT")" = 3000 ]
}

@test "a failure to publish is logged, keeps the exit code and still collects logs" {
    refuse_rename_to provision.json
    run -0 provision
    grep "cannot publish" "$LOG"
    rm "${LOG%/*}/provision-logs.tar.gz"
    hook node 'exit 3'
    run -243 provision
    [ "$(jq -r .ExitName <<<"$output")" = HOOK_FAILED ]
    tar -tf "${LOG%/*}/provision-logs.tar.gz" | grep cluster-provision.log
    [ -z "$(ls -A "${RESULT%/*}")" ]
}

@test "the launcher publishes a failure when provisioning is killed, missing or late" {
    hook base 'sleep 30'
    run -124 provision --timeout 2
    [ "$(field ExitName)" = TIMEOUT ]
    echo $'#!/bin/bash\nkill -KILL $$' >"$SCRIPTS/provision.sh"
    run -137 provision
    [ "$(field ExitName): $(field Error)" = "KILLED: provisioning ended early, with status 137" ]
    chmod -x "$SCRIPTS/provision.sh"
    run -126 provision
    [ "$(field ExitCode)" = 126 ]
    [ -f "$SCRIPTS/provision.complete" ]
}

@test "the launcher publishes a failure when it is told to stop" {
    hook base 'touch "$DISK/began"; sleep 30'
    "$SCRIPTS/provision_start.sh" 3>&- &
    until [ -e "$DISK/began" ]; do sleep 0.1; done
    kill $!
    run -137 "$SCRIPTS/provision_wait.sh" --timeout 20
    [ "$(field ExitName)" = KILLED ]
}

@test "a config that never arrives whole is a failure, and a late one is awaited" {
    mv "$SCRIPTS/node-config.json" "$DISK"
    touch "$SCRIPTS/node-config.json"
    run -6 provision --timeout 1
    (sleep 1 && cp "$DISK/node-config.json" "$SCRIPTS") &
    run -0 provision
}

@test "an earlier success is gone while the next attempt runs, and wait outlasts it" {
    provision
    hook base 'touch "$DISK/began"; until [ -e "$DISK/go" ]; do sleep 0.1; done; exit 1'
    provision 3>&- &
    until [ -e "$DISK/began" ]; do sleep 0.1; done
    [ ! -e "$RESULT" ]
    [ ! -e "$SCRIPTS/provision.complete" ]
    run -124 "$SCRIPTS/provision_wait.sh" --timeout 1
    touch "$DISK/go"
    run -243 "$SCRIPTS/provision_wait.sh"
    [ "$output" = "$(cat "$RESULT")" ]
}

@test "an earlier success that cannot be removed does not pass" {
    provision
    refuse_rename_to provision.json
    stand_in rm "for path; do [[ \$path == */provision.json ]] || $(command -v rm) -rf -- \"\$path\"; done"
    hook node 'exit 1'
    run -243 provision
    [ "$(field ExitCode)" = 0 ]
    [ ! -e "$SCRIPTS/provision.complete" ]
    run -247 "$SCRIPTS/provision_wait.sh"
}

@test "neither a bake's result nor another machine's passes" {
    provision --bake
    reboot_as first-machine
    run -124 "$SCRIPTS/provision_wait.sh" --timeout 1
    provision
    reboot_as first-machine
    run -0 "$SCRIPTS/provision_wait.sh" --timeout 1
    reboot_as second-machine
    run -124 "$SCRIPTS/provision_wait.sh" --timeout 1
}

@test "a success whose marker then fails becomes a failure" {
    refuse_rename_to '*.complete'
    run -246 provision
    [ "$(jq -r .ExitName <<<"$output") $(field ExitName)" = "MARKER_FAILED MARKER_FAILED" ]
    run -246 "$SCRIPTS/provision_wait.sh"
    run -246 provision --bake
    [ "$(field ExitCode)" = 246 ]
}

@test "a success whose launcher dies before the marker does not pass" {
    stand_in mv "[[ \${*: -1} != *.complete ]] && exec $(command -v mv) \"\$@\"; kill -KILL \$PPID"
    run -137 provision
    [ "$(field ExitCode)" = 0 ]
    run -246 "$SCRIPTS/provision_wait.sh"
}

@test "the marker is written after the result" {
    stand_in mv "echo \"\${*: -1}\" >>\"\$DISK/renames\"; exec $(command -v mv) \"\$@\""
    provision
    [ "$(tail -n 2 "$DISK/renames")" = "$RESULT"$'\n'"$SCRIPTS/provision.complete" ]
}

@test "a bake writes only base_prep.complete, and only on success" {
    hook base 'exit 1'
    run -243 provision --bake
    run ! compgen -G "$SCRIPTS/*.complete"
    hook base true
    run -0 provision --bake
    [ "$(compgen -G "$SCRIPTS/*.complete")" = "$SCRIPTS/base_prep.complete" ]
}

@test "each exit code has one name" {
    source "$SCRIPTS/lib/exit_codes.sh"
    for name in "${!ERR_@}"; do
        [ "ERR_$(exit_code_name "${!name}")" = "$name" ]
    done
}
