# shellcheck shell=bash
# The package functions for apt. Build time only; mapped to lib/packages.sh.

# shellcheck source=vhdbuilder/linux/lib/patiently.sh
source "${BASH_SOURCE[0]%/*}/patiently.sh"

# One wait serves all locks: apt by itself can wait for dpkg's, but not for that of its lists.
when_unlocked() {
    DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        patiently "${LOCK_TRIES:-60}" 'Could not get lock|locked by another process' "$@"
}

apt_get() {
    when_unlocked apt-get --quiet --yes \
        -o DPkg::Lock::Timeout=0 -o Acquire::Retries=3 -o Acquire::Languages=none \
        -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-unsafe-io \
        -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold "$@"
}

# packages_in_state REGEX: of dpkg's three letters for what is wanted, what is there, and any error.
packages_in_state() {
    dpkg-query --show --showformat '${db:Status-Abbrev}${Package}\n' | sed -nE "/^$1/s/^...//p"
}

# apt_get, with a warning of what apt removed to make way.
apt_change() {
    local before removed
    before=$(packages_installed)
    apt_get --no-install-recommends "$@" || return
    removed=$(grep -vxFf <(packages_installed) <<<"$before") || true
    [[ -z $removed ]] || echo "vhd-warning apt removed packages that were in the way: ${removed//$'\n'/, }" >&2
}

# Finishes an installation that was interrupted.
packages_repair() {
    [[ -n $(packages_in_state '.([HUFWt]|.R)' && ls "${DPKG_ADMINDIR:-/var/lib/dpkg}/updates") ]] || return 0
    # It fails on a package whose dependencies have yet to arrive, which apt then fetches.
    when_unlocked dpkg --force-confdef --force-confold --configure --pending || true
    packages_refresh || return
    apt_get --no-install-recommends --no-remove --fix-broken install && return
    echo "an earlier installation was interrupted, and cannot be finished: $(packages_in_state '.[HUF]' | xargs)" >&2
    return 1
}

# Left to itself, apt only warns about a source that it cannot reach.
packages_refresh() {
    patiently 3 'Hash Sum mismatch|unexpected size' apt_get -o APT::Update::Error-Mode=any update
}

packages_upgrade() {
    local held
    held=$(packages_in_state h)
    [[ -z $held ]] || echo "vhd-warning these packages are held, and get no updates: ${held//$'\n'/, }" >&2
    packages_repair && apt_change dist-upgrade
}

# pinned_version NAME: prints it, if `--like` or the lock pins one. A version that apt is told wins over its pins.
pinned_version() {
    [[ ! -e ${VHD_STAGING:-}/pins/packages.tsv ]] || awk -F '\t' -v name="$1" '$1 == name { print $2 }' "$VHD_STAGING/pins/packages.tsv"
}

# packages_install NAME[=VERSION]|FILE...: a held package satisfies its bare name.
packages_install() {
    local wanted held pinned items=()
    held=$(packages_in_state hi)
    for wanted in "$@"; do
        [[ $'\n'$held$'\n' != *$'\n'"$wanted"$'\n'* ]] || continue
        [[ $wanted != *.deb || $wanted == */* ]] || wanted=./$wanted
        pinned=$(pinned_version "${wanted%%=*}")
        # shellcheck disable=SC2053 # a version may be a glob
        [[ $wanted != *=* || -z $pinned || $pinned != ${wanted#*=} ]] || wanted=${wanted%%=*}=$pinned
        items+=("$wanted")
    done
    apt_change --allow-downgrades install "${items[@]}"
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

# repository_add NAME KEY_FILE URL [SUITE [COMPONENT...]]: without a suite, it is a flat one.
repository_add() {
    local key=/etc/apt/keyrings/$1.asc components=${*:5}
    install -D -m 0644 "$2" "$key"
    printf '%s\n' 'Types: deb' "URIs: $3" "Suites: ${4:-./}" ${4:+"Components: ${components:-main}"} "Signed-By: $key" \
        >"/etc/apt/sources.list.d/$1.sources"
}

repository_remove() {
    rm -f /etc/apt/sources.list.d/{,vhd-today-}"$1.sources" "/etc/apt/keyrings/$1.asc"
}
