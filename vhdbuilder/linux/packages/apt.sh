# shellcheck shell=bash
# The package functions for apt. Build time only; mapped to lib/packages.sh.

# shellcheck source=vhdbuilder/linux/lib/patiently.sh
source "${BASH_SOURCE[0]%/*}/patiently.sh"

# apt waits for dpkg's lock itself, but not for that of its lists or its archives.
apt_get() {
    DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 patiently 60 'Could not get lock' \
        apt-get --quiet --yes \
        -o DPkg::Lock::Timeout=600 -o Acquire::Retries=3 -o Acquire::Languages=none \
        -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-unsafe-io \
        -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@"
}

# Left to itself, apt only warns about a source that it cannot reach.
packages_refresh() {
    patiently 3 'Hash Sum mismatch|unexpected size' apt_get -o APT::Update::Error-Mode=any update
}

packages_upgrade() {
    apt_get --no-install-recommends dist-upgrade
}

# packages_install NAME[=VERSION]|FILE...
packages_install() {
    local wanted items=()
    for wanted in "$@"; do
        [[ $wanted != *.deb || $wanted == */* ]] || wanted=./$wanted
        items+=("$wanted")
    done
    apt_get --no-install-recommends --allow-downgrades install "${items[@]}"
}

# packages_installed GLOB...: prints the names that match.
packages_installed() {
    { dpkg-query --show --showformat '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true; } |
        sed -n 's/^installed //p'
}

# packages_remove GLOB...: one that matches nothing is no error.
packages_remove() {
    local names
    mapfile -t names < <(packages_installed "$@")
    ((${#names[@]} == 0)) || apt_get purge "${names[@]}"
}

# packages_download DIR NAME=VERSION: prints the file's path.
packages_download() (
    local scratch file
    mkdir -p "$1" && scratch=$(mktemp -d "$(realpath "$1")/.download-XXXXXX") || return
    trap 'rm -rf "$scratch"' EXIT
    (cd "$scratch" && apt_get -o APT::Sandbox::User=root download "$2") || return
    for file in "$scratch"/*.deb; do
        mv "$file" "$1/" && echo "$1/${file##*/}" || return
    done
)

# packages_unpack FILE DIR
packages_unpack() {
    mkdir -p "$2" && dpkg-deb --extract "$1" "$2"
}
