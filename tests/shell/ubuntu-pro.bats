#!/usr/bin/env bats
# Attaching Ubuntu Pro, against a stand-in for `pro`.
bats_require_minimum_version 1.5.0
load ../fixtures/linux/staging

setup() {
    stage_libraries apt
    export STAND_IN=$BATS_TEST_TMPDIR UA_TOKEN=C1canaryToken PATH=$BATS_TEST_DIRNAME/../fixtures/linux:$PATH
    echo "$UA_TOKEN" >"$STAND_IN/token"
}

attach_despite() {
    printf '%s\n' "$@" >"$STAND_IN/faults"
    "$LINUX/ubuntu/pro-attach.sh"
}

@test "the attach survives 502 and 503, followed by 'already attached'" {
    run -0 attach_despite 502 502 502 503-late
    [[ $output == *'502 Service'*'503 Service'*'already attached'* ]]
    [ -e "$STAND_IN/esm-infra" ]
    [ -e "$STAND_IN/esm-apps" ]
}

@test "so does enabling a service" {
    run -0 attach_despite ok 502 503-late 502
    [[ $output == *'esm-infra is already enabled'* ]]
    [ -e "$STAND_IN/esm-apps" ]
}

@test "the token is in no output, command line or environment" {
    run -0 attach_despite 502 503-late
    [[ $output != *"$UA_TOKEN"* ]]
    grep -q '^pro attach' "$STAND_IN/seen"
    run -1 grep -F "$UA_TOKEN" "$STAND_IN/seen"
}

@test "a token that was pasted with a line ending works" {
    UA_TOKEN=$UA_TOKEN$'\r\n' attach_despite ok
    [ -e "$STAND_IN/attached" ]
}

@test "a wrong token fails at the first try" {
    UA_TOKEN=wrong run -1 attach_despite ok
    [[ $output == *'Invalid token'* ]]
    [ "$(<"$STAND_IN/calls")" = attach ]
}

@test "an outage that does not end fails the step" {
    mapfile -t faults < <(yes 502 | head -n 40)
    run -1 attach_despite "${faults[@]}"
    [ "$(grep -c attach "$STAND_IN/calls")" = 30 ]
    [ ! -e "$STAND_IN/esm-infra" ]
}
