#!/bin/bash
# Checks that the image has what its workspace declares. Runs in the build, and again under `vhd test`.
# shellcheck disable=SC2317 # the functions are called by their kind
set -uo pipefail
shopt -s nullglob

readonly LIST=${VHD_DECLARED:-$VHD_BUILD_RECORD}

# detail FILTER: of the declaration at hand.
detail() {
    jq -r "$1 // empty" <<<"$DECLARATION"
}

# Each way in which an installed package of that name, or one that provides it, spells its version.
versions_of() {
    if command -v dpkg-query >/dev/null; then
        dpkg-query --show --showformat '${db:Status-Status}\t${Version}\t${Package}, ${Provides},\n' |
            awk -F '\t' -v name="${1%:*}" '$1 == "installed" && (index(" " $3, " " name ",") || index(" " $3, " " name " (")) { print $2 }'
    elif rpm --query --quiet --whatprovides "$1"; then
        rpm --query --whatprovides --queryformat '%{VERSION}\n%{VERSION}-%{RELEASE}\n%{EVR}\n' "$1"
    fi
}

package() {
    local wanted versions version
    wanted=$(detail .version)
    mapfile -t versions < <(versions_of "$1")
    ((${#versions[@]} > 0)) || { echo "$1 is not installed" && return; }
    for version in "${versions[@]}"; do
        # shellcheck disable=SC2053 # it may be a pattern
        [[ $version != ${wanted:-*} ]] || return 0
    done
    echo "$1 has version ${versions[-1]}, and not $wanted"
}

repository() {
    local path sources=() keys=()
    for path in /etc/{apt/sources.list.d/vhd-"$1".sources,yum.repos.d/vhd-"$1".repo}; do
        [[ ! -e $path ]] || sources+=("$path")
    done
    for path in /etc/{apt/keyrings,pki/rpm-gpg}/vhd-"$1".asc; do
        [[ ! -e $path ]] || keys+=("$path")
    done
    if [[ -n $(detail .transient) ]]; then
        ((${#sources[@]} + ${#keys[@]} == 0)) || echo "the transient repository $1 is left"
    elif ((${#sources[@]} == 0)); then
        echo "the repository $1 is missing"
    elif [[ $(cat "${keys[@]}" </dev/null | sha256sum) != "$(detail .key_sha256) "* ]]; then
        echo "the repository $1 lacks its key"
    fi
}

user() {
    local entry uid home shell field wanted group
    entry=$(getent passwd "$1") || { echo "there is no user $1" && return; }
    IFS=: read -r _ _ uid _ _ home shell <<<"$entry"
    for field in "uid $uid" "home $home" "shell $shell"; do
        wanted=$(detail ".${field%% *}")
        [[ -z $wanted || $wanted == "${field#* }" ]] || echo "$1 has the $field, and not $wanted"
    done
    [[ -z $(detail .home) || $(stat --format %U "$home" 2>/dev/null) == "$1" ]] || echo "$1 does not own $home"
    [[ -z $(detail .shell) || -x $shell ]] || echo "the shell of $1, $shell, is not installed"
    for group in $(detail '.groups[]?'); do
        [[ " $(id --name --groups "$1") " == *" $group "* ]] || echo "$1 is not in the group $group"
    done
}

owner() {
    local wanted
    wanted=$(detail .owner)
    [[ -z $(detail .transient) ]] || return 0
    [[ $(stat --dereference --format %U:%G: "$1") == "$wanted":* ]] || echo "$1 does not belong to $wanted"
}

unit() {
    local state wanted
    state=$(systemctl is-enabled "$1" 2>/dev/null)
    wanted=$(detail .state)
    case $wanted:$state in
    enabled:enabled | enabled:alias | enabled:indirect | disabled:disabled | disabled:indirect | masked:masked) ;;
    *:static) echo "$1 has no [Install] section, so it cannot be $wanted" ;;
    *) echo "$1 is ${state:-not-found}, and not $wanted" ;;
    esac
}

# A build has not booted with them yet, so it reads the boot loader's entries.
kernel_argument() {
    local lines line
    if [[ -n ${VHD_DECLARED:-} ]]; then
        # shellcheck source=vhdbuilder/linux/verify/boot.sh
        lines=$(source "$VHD_STAGING/lib/verify/boot.sh" && command_lines)
    else
        lines="/proc/cmdline $(</proc/cmdline)"
    fi
    while read -r line; do
        [[ "$line " == *" $1 "* ]] || echo "${line%% *} lacks $1"
    done <<<"${lines:-GRUB}" | sort -u
}

status=0
kinds=$(jq -r '[.declared[]?.kind] - ["platform"] | unique[]' "$LIST") || exit
for kind in $kinds; do
    if [[ $kind == kernel_argument && -n ${VHD_NATIVE:-} ]]; then
        echo "skip kernel-argument: $VHD_NATIVE"
        continue
    fi
    findings=$(jq -c --arg kind "$kind" '.declared[] | select(.kind == $kind)' "$LIST" | while read -r DECLARATION; do
        "$kind" "$(detail .name)" 2>&1 </dev/null
    done)
    if [[ -z $findings ]]; then
        echo "ok ${kind//_/-}"
    else
        echo "not ok ${kind//_/-}: ${findings//$'\n'/, }"
        status=1
    fi
done
exit "$status"
