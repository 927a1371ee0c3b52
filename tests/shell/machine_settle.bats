#!/usr/bin/env bats
# What settle.sh leaves when systemd refuses a unit. `machine_life` runs it against the real one.
# shellcheck disable=SC2016

bats_require_minimum_version 1.5.0

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir -p bin state etc var/lib/machines/kube{1,2}
    sed -E "s,([ \"])(/etc|/var/lib),\1$PWD\2,g" "$BATS_TEST_DIRNAME/../../src/machine/settle.sh" >state/settle.sh
    touch state/kube{1,2}.json
    ln -s kube1 state/active
    PATH=$PWD/bin:$PATH
}

# systemd CASES: branches of a `case` on the arguments of systemctl.
systemd() {
    printf '#!/bin/sh\necho "$*" >>../calls\ncase "$*" in %s esac\n' "$1" | install /dev/stdin bin/systemctl
}

@test "a side whose unit was never loaded does not keep the active one down" {
    systemd 'stop*) exit 5 ;; show*) echo inactive ;;'
    sh "$PWD/state/settle.sh"
    grep -x 'start systemd-nspawn@kube1.service' calls
    [ "$(ls var/lib/machines)" = kube1 ]
}

@test "a side that cannot be stopped keeps its files" {
    systemd 'stop*) exit 1 ;; show*) echo active ;;'
    run -1 sh "$PWD/state/settle.sh"
    [ -d var/lib/machines/kube2 ]
}

@test "the other side goes even if the active one does not start" {
    systemd 'start*) exit 1 ;;'
    run -1 sh "$PWD/state/settle.sh"
    [ "$(ls var/lib/machines)" = kube1 ]
    [ ! -e state/kube2.json ]
}
