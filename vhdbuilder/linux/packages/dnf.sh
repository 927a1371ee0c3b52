# shellcheck shell=bash
# The package functions for dnf. Build time only; mapped to lib/packages.sh.

# shellcheck source=vhdbuilder/linux/lib/patiently.sh
source "${BASH_SOURCE[0]%/*}/patiently.sh"

# Left to itself, dnf may pass over a repository that it cannot reach, and waits for a lock for ever.
run_dnf() {
    patiently 3 'Status code: 5[0-9][0-9]|Timeout was reached' patiently "${LOCK_TRIES:-60}" 'already locked by' \
        dnf --assumeyes --setopt exit_on_lock=True \
        --setopt install_weak_deps=False --setopt '*.skip_if_unavailable=False' "$@"
}

packages_refresh() {
    run_dnf makecache --refresh
}

# tdnf knows no pins, so what it has installed may have to go back.
packages_upgrade() {
    if [[ -d ${VHD_STAGING:-}/pins ]]; then run_dnf distro-sync; else run_dnf upgrade; fi
}

# packages_install NAME[=VERSION]|FILE...
packages_install() {
    local wanted items=()
    for wanted in "$@"; do
        [[ $wanted == *.rpm ]] || wanted=${wanted/=/-}
        items+=("$wanted")
    done
    run_dnf install "${items[@]}"
}

# packages_remove GLOB...: one that matches nothing is no error.
packages_remove() {
    local names
    mapfile -t names < <(rpm --query --all --queryformat '%{NAME}\n' "$@")
    ((${#names[@]} == 0)) || run_dnf remove --noautoremove "${names[@]}"
}

# packages_download DIR NAME=VERSION: prints the file's path.
packages_download() (
    local scratch file
    mkdir -p "$1" && scratch=$(mktemp -d "$1/.download-XXXXXX") || return
    trap 'rm -rf "$scratch"' EXIT
    run_dnf download --destdir "$scratch" "${2/=/-}" || return
    for file in "$scratch"/*.rpm; do
        mv "$file" "$1/" && echo "$1/${file##*/}" || return
    done
)

# packages_unpack FILE DIR
packages_unpack() (
    set -o pipefail
    mkdir -p "$2" && rpm2cpio "$1" | (cd "$2" && cpio --extract --make-directories --unconditional --quiet)
)

# repository_add NAME KEY_FILE URL: notes which keys are new to rpm, which keeps its own copy.
repository_add() {
    local key=/etc/pki/rpm-gpg/$1.asc before
    install -D -m 0644 "$2" "$key"
    before=$(rpm --query --all gpg-pubkey)
    rpm --import "$key"
    rpm --query --all gpg-pubkey | grep -vxF "$before" >"$VHD_STAGING/$1.keys" || true
    printf '%s\n' "[$1]" "name=$1" "baseurl=$3" enabled=1 gpgcheck=1 "gpgkey=file://$key" >"/etc/yum.repos.d/$1.repo"
}

repository_remove() {
    xargs --no-run-if-empty rpm --erase <"$VHD_STAGING/$1.keys"
    rm -f /etc/yum.repos.d/{,vhd-today-}"$1.repo" "/etc/pki/rpm-gpg/$1.asc" "$VHD_STAGING/$1.keys"
}
