#!/usr/bin/env bats
# The scripts of the generated pipelines. `curl`, `az` and `sudo` are stand-ins.

bats_require_minimum_version 1.5.0

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    cp -R "$BATS_TEST_DIRNAME/../../pipelines" .
    mkdir site stand-ins temporary
    export RUNNER_TEMP=$PWD/temporary GITHUB_PATH=$PWD/path PATH=$PWD/stand-ins:$PATH
    TOOLS=$RUNNER_TEMP/vhd-tools/bin
    stand_in curl <<'END'
url=${*: -1}
cat "site/${url##*/}" >"${*: -3:1}"
END
}

stand_in() {
    { echo '#!/bin/bash' && cat; } >"stand-ins/$1"
    chmod +x "stand-ins/$1"
}

pin() {
    printf '%s\n' "$@" >>pipelines/versions.sh
}

sha256() {
    sha256sum <"$1" | cut -c 1-64
}

await() {
    for _ in {1..300}; do
        "$@" && return
        sleep 0.1
    done
    return 1
}

@test "a scanner is installed only if one is named, and has the pinned checksum" {
    printf '#!/bin/sh\necho scans\n' >grype
    chmod +x grype
    tar -czf site/grype_0.110.0_linux_amd64.tar.gz grype
    bash pipelines/scripts/install.sh scanner
    pin SCANNER=grype SCANNER_VERSION=0.110.0
    run -1 bash pipelines/scripts/install.sh scanner
    [[ $output == *'does not have the SHA-256'* && ! -e $TOOLS/grype ]]

    pin "SCANNER_SHA256=$(sha256 site/*.gz)"
    bash pipelines/scripts/install.sh scanner
    [ "$("$TOOLS/grype")" = scans ]
}

@test "Packer is installed only if it has the pinned checksum" {
    printf '#!/bin/sh\necho packed\n' >packer
    chmod +x packer
    python3 -m zipfile -c site/packer_1.9.5_linux_amd64.zip packer
    run -1 bash pipelines/scripts/install.sh packer
    [[ $output == *'does not have the SHA-256'* && ! -e $TOOLS/packer ]]

    pin "PACKER_SHA256=$(sha256 site/*.zip)"
    bash pipelines/scripts/install.sh packer
    [ "$("$(<path)/packer")" = packed ]
}

@test "a binary of vhd is checked, and then comes from the cache" {
    printf '#!/bin/sh\necho ours\n' >site/vhd
    pin "VHD_SOURCE=https://site.test/vhd#$(sha256 /dev/null)"
    run -1 bash pipelines/scripts/install.sh vhd
    [ ! -e "$TOOLS/vhd" ]

    pin "VHD_SOURCE=https://site.test/vhd#$(sha256 site/vhd)"
    bash pipelines/scripts/install.sh vhd
    rm -r site "$TOOLS"
    GITHUB_PATH='' run -0 bash pipelines/scripts/install.sh vhd
    [[ $output == "##vso[task.prependpath]$TOOLS" && $("$TOOLS/vhd") == ours ]]
}

@test "vhd is compiled from the pinned commit, and not from the newest" {
    commit() {
        echo "fn main() { println!(\"$1\") }" >source/src/main.rs
        git -C source add --all
        git -C source -c user.name=t -c user.email=t@example.invalid commit --quiet --message "$1"
    }
    cargo new --quiet --vcs git --name vhd source
    cargo generate-lockfile --quiet --offline --manifest-path source/Cargo.toml
    commit pinned
    pin "VHD_SOURCE='file://$PWD/source#$(git -C source rev-parse HEAD)'"
    commit newest
    bash pipelines/scripts/install.sh vhd
    [ "$("$TOOLS/vhd")" = pinned ]
}

@test "a source that is missing or pins nothing says what to set" {
    PATH=/usr/bin:/bin run -1 bash pipelines/scripts/install.sh vhd
    [[ $output == *'set VHD_SOURCE in pipelines/versions.sh'* ]]
    pin 'VHD_SOURCE=https://site.test/vhd#main'
    run -1 bash pipelines/scripts/install.sh vhd
    [[ $output == *'with all 40 digits'* ]]
}

@test "the sign-in is renewed while the command runs, and is gone after it" {
    stand_in curl <<'END'
echo "{\"value\": \"token-$(wc -l <logins)\"}"
END
    stand_in az <<'END'
[[ $1 != login ]] || echo "$(<"$AZURE_CONFIG_DIR/federated-token") $*" >>logins
END
    touch logins
    export ACTIONS_ID_TOKEN_REQUEST_{URL,TOKEN}=a AZURE_{CLIENT,TENANT}_ID=b SUBSCRIPTION_ID=c
    export -f await
    # `run` waits for all that holds the output open, as the runner does.
    VHD_SIGN_IN_SECONDS=0.1 run -7 bash pipelines/github/scripts/vhd-signed-in.sh \
        bash -c 'await grep -q ^token-2 logins && exit 7'
    run -1 grep ' .*token-[0-9]' logins
    [ -z "$(ls temporary)" ]
}

# As another user than root, whoever runs the tests.
as_agent() {
    stand_in sudo <<'END'
echo "$*" >>asked
while [[ $1 == --* ]]; do shift; done
[[ $1 == chown ]] || exec "$@"
END
    stand_in agent <<'END'
((EUID != 0)) || exec unshare --map-user=1000 "$@"
exec "$@"
END
}

@test "a command as root gives its status, and the agent gets its files back" {
    as_agent
    run -7 agent bash pipelines/scripts/as-root.sh sh -c 'exit 7'
    [[ $(tail -n 1 asked) == *" chown "*" $RUNNER_TEMP" ]]
}

@test "a cancel reaches a command that runs as root" {
    as_agent
    agent bash pipelines/scripts/as-root.sh \
        bash -c 'trap "touch cleaned; exit" TERM; touch started; for _ in {1..300}; do sleep 0.1; done' 3>&- &
    await test -e started
    kill -TERM $!
    wait $! || true
    [ -e cleaned ]
}
