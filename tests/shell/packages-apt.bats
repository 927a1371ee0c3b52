#!/usr/bin/env bats
# The deb functions, with real apt and a repository made here. Image builds cover installing.
bats_require_minimum_version 1.5.0
load ../fixtures/linux/staging

setup() {
    stage_libraries apt
    cd "$BATS_TEST_TMPDIR" || return
    mkdir -p package/{DEBIAN,opt} repository root/{etc/apt/apt.conf.d,var/lib/apt/lists,var/cache/apt}
    printf '%s\n' 'Package: tool' 'Version: 1:1.9-1' 'Architecture: all' 'Maintainer: none' 'Description: test' \
        >package/DEBIAN/control
    echo 1.9 >package/opt/tool
    dpkg-deb --root-owner-group --build package repository/tool.deb
    printf '%s\nFilename: ./tool.deb\nSize: %s\nSHA256: %s\n' "$(<package/DEBIAN/control)" \
        "$(wc -c <repository/tool.deb)" "$(sha256sum repository/tool.deb | cut -c-64)" >repository/Packages
    echo "deb [trusted=yes] copy:$PWD/repository ./" >root/etc/apt/sources.list
    echo "Dir \"$PWD/root\"; Dir::State::status \"/dev/null\"; APT::Sandbox::User \"root\";" >apt.conf
    export APT_CONFIG=$PWD/apt.conf
    # shellcheck source=vhdbuilder/linux/packages/apt.sh
    source "$VHD_STAGING/lib/packages.sh"
}

@test "downloads one package, which unpacks" {
    packages_refresh
    file=$(packages_download 'my downloads' tool=1:1.9-1)
    packages_unpack "$file" unpacked
    [ "$(<unpacked/opt/tool)" = 1.9 ]
    run -100 packages_download other tool=2.0
    [ -z "$(ls -A other)" ]
}

@test "waits for another apt to let go of the lists" {
    mkfifo locked
    apt-get update -o "APT::Update::Pre-Invoke::=echo >'$PWD/locked'; sleep 2" 3>&- &
    read -r <locked
    RETRY_SECONDS=1 run -0 packages_refresh
    [[ $output == *'Could not get lock'*'Reading package lists'* ]]
    wait
}

@test "a source that cannot be read fails the refresh" {
    echo "deb [trusted=yes] copy:$PWD/nowhere ./" >>root/etc/apt/sources.list
    run -100 packages_refresh
    [[ $output == *nowhere* ]]
}

@test "a glob gives the pinned version if that fits it, and another version stays as it is asked for" {
    mkdir "$VHD_STAGING/pins"
    printf 'tool\t1.9-1\n' >"$VHD_STAGING/pins/packages.tsv"
    # shellcheck disable=SC2317 # packages_install calls it
    apt_change() { echo "${*:3}"; }
    [ "$(packages_install 'tool=1.*' 'tool=2.*' tool other=1)" = 'tool=1.9-1 tool=2.* tool other=1' ]
}
