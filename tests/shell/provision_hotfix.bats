#!/usr/bin/env bats
# Scripts that arrive with custom data.
# shellcheck disable=SC2016,SC2154

bats_require_minimum_version 1.5.0
load ../fixtures/node/machine

# hotfix_for SKU VERSION: makes provision.sh exit with 34, changes the launcher and removes a hook.
hotfix_for() {
    local sum
    hook node true
    printf '#!/bin/sh\nexit 34\n' | install -D /dev/stdin "$BATS_TEST_TMPDIR/fix/opt/azure/containers/provision.sh"
    sed 's/ended early/was fixed/' "$SCRIPTS/provision_start.sh" |
        install /dev/stdin "$BATS_TEST_TMPDIR/fix/opt/azure/containers/provision_start.sh"
    tar -czf "$SCRIPTS/hotfix.tar.gz" -C "$BATS_TEST_TMPDIR/fix" opt/azure/containers/provision{,_start}.sh
    read -r sum _ < <(sha256sum "$SCRIPTS/hotfix.tar.gz")
    configure ".hotfix = {sku: \"$1\", image_version: \"$2\", sha256: \"$sum\", remove: [\"/opt/azure/containers/node-prep.d/50-test\"]}"
}

@test "a hotfix takes effect on its own image" {
    hotfix_for 12gen2 202601.05.0
    run -34 provision
    [[ $(field Error) == *"was fixed"* && $(field Output) == *"applying the hotfix"* ]]
    run -34 "$SCRIPTS/provision_wait.sh"
    [ ! -e "$SCRIPTS/node-prep.d/50-test" ]
}

@test "another version or SKU provisions with its own scripts" {
    hotfix_for 12gen2 202601.05.1
    run -0 provision
    [[ $(field Output) == *"not applied"* ]]
    hotfix_for other 202601.05.0
    run -0 provision
    [ -e "$SCRIPTS/node-prep.d/50-test" ]
}

@test "a damaged hotfix fails the run" {
    hotfix_for 12gen2 202601.05.0
    echo >>"$SCRIPTS/hotfix.tar.gz"
    run -244 provision
}
