#!/usr/bin/env bats
# pins.sh and its plugin, with real apt and dnf, and a vendor's repositories made here.
bats_require_minimum_version 1.5.0

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    "$BATS_TEST_DIRNAME/../fixtures/vendor.sh" 1.0_2.0 2.0 >/dev/null 2>&1
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir -p pins root/{etc/apt/apt.conf.d,var/lib/apt/lists/partial,var/cache/apt}
    cp "$BATS_TEST_DIRNAME"/../../packer/guest/linux/{pins.sh,vhd_pins.py} pins
    : >pins/repositories.tsv
    : >root/etc/apt/sources.list
    echo "Dir \"$PWD/root\"; Dir::State::status \"/dev/null\"; APT::Sandbox::User \"root\"; APT::Architecture \"amd64\";" >apt.conf
    export APT_CONFIG=$PWD/apt.conf
}

# pin NAME VERSION...
pin() {
    printf '%s\t%s\n' "$@" >pins/packages.tsv
}

offer() {
    echo "deb [trusted=yes] copy:$BATS_FILE_TMPDIR/$1/debian stable main" >root/etc/apt/sources.list
}

pins() {
    bash "$PWD/pins/pins.sh" "$1" "$PWD/root"
}

@test "apt keeps to a pin until it is released, which leaves nothing" {
    offer 1.0_2.0
    pin vendor-agent 1.0-1
    pins hold
    pins check
    apt-cache policy vendor-agent | grep 'Candidate: 1.0-1'
    pins release
    apt-cache policy vendor-agent | grep 'Candidate: 2.0-1'
    [ -z "$(find root/etc/apt -name '*vhd*')" ]
}

@test "a replaced version fails the check with the whole list, also in a repository that is only declared" {
    pin vendor-agent 1.0-1 from-a-file 3
    pins check
    printf 'copy:%s\tstable\t\n' "$BATS_FILE_TMPDIR/2.0/debian" >pins/repositories.tsv
    run -1 pins check
    [[ $output == *'no longer have 1 of the pinned packages: vendor-agent 1.0-1 (now 2.0-1)'*'brings them: from-a-file 3'* ]]
    rm pins/repositories.tsv
    pins check
}

@test "a version above all that is offered may come from a later source" {
    offer 2.0
    pin vendor-agent 1:0.5-1
    pins check
}

# Prints the versions that dnf sees.
seen_by_dnf() {
    mkdir -p plugins
    ln -sf "$PWD/pins/vhd_pins.py" plugins/
    HOME=$PWD unshare --map-root-user --net dnf --quiet --installroot "$PWD/root" --releasever 3.0 --setopt "pluginpath=$PWD/plugins" \
        --repofrompath "vendor,$BATS_FILE_TMPDIR/1.0_2.0/rpm" repoquery --queryformat '%{evr}' | xargs
}

@test "dnf sees only a pinned version, and all of them if that is not to be had" {
    pin vendor-agent 0:1.0-1 other 1-1
    [ "$(seen_by_dnf)" = 1.0-1 ]
    pin vendor-agent 1.5-1
    [ "$(seen_by_dnf)" = '1.0-1 2.0-1' ]
}
