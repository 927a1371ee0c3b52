# shellcheck shell=bash
# The package functions of an OS that has no package manager. Build time only; mapped to lib/packages.sh.

packages_refresh() {
    :
}

packages_refuse() {
    echo "$VHD_OS has no package manager, so it cannot take $*; use a system extension or a binary" >&2
    return 1
}

packages_install() {
    packages_refuse "$@"
}

packages_download() {
    packages_refuse "$2"
}

packages_unpack() {
    packages_refuse "$1"
}
