#!/bin/bash
# Keeps apt or dnf to the versions in packages.tsv, beside this script. Build time only: in a guest,
# and on the host for the tree ROOT that mmdebstrap is making.
#
#   pins.sh hold|check|release [ROOT]
set -euo pipefail
shopt -s inherit_errexit nullglob
export LC_ALL=C

readonly HERE=${BASH_SOURCE[0]%/*} ROOT=${2:-}
readonly PACKAGES=$HERE/packages.tsv REPOSITORIES=$HERE/repositories.tsv
readonly PREFERENCES=$ROOT/etc/apt/preferences.d/00-vhd-pins SETTINGS=$ROOT/etc/apt/apt.conf.d/00vhd-pins
# dnf may be installed only by a later step.
readonly PYTHON_FOLDERS=("$ROOT"/usr/lib/python3*/{site,dist}-package[s])

has_apt() {
    [[ -d $ROOT/etc/apt/apt.conf.d ]] && command -v apt-get >/dev/null
}

# Above 1000, apt takes a version even over a later one that is installed.
hold() {
    local folder
    if has_apt; then
        mkdir -p "${PREFERENCES%/*}"
        awk -F '\t' '{ printf "Package: %s\nPin: version %s\nPin-Priority: 1001\n\n", $1, $2 }' "$PACKAGES" >"$PREFERENCES"
        printf '%s\n' 'APT::Get::allow-downgrades "true";' 'Acquire::Check-Valid-Until "false";' >"$SETTINGS"
    elif command -v rpm >/dev/null; then
        for folder in "${PYTHON_FOLDERS[@]}"; do
            [[ -w $folder ]] || continue
            mkdir -p "$folder/dnf-plugins"
            ln -sf "$HERE/vhd_pins.py" "$folder/dnf-plugins/"
        done
    fi
}

release() {
    local folder
    [[ ! -e $PREFERENCES ]] || rm "$PREFERENCES" "$SETTINGS"
    for folder in "${PYTHON_FOLDERS[@]/%//dnf-plugins}"; do
        [[ -L $folder/vhd_pins.py ]] || continue
        rm -f "$folder/vhd_pins.py" "$folder"/__pycache__/vhd_pins.*
        rmdir "$folder/__pycache__" "$folder" 2>/dev/null || true
    done
}

# versions_in_apt [OPTION...]
versions_in_apt() {
    cut -f1 "$PACKAGES" | xargs apt-cache "$@" madison 2>/dev/null | awk '/ Packages$/ { print $1 "\t" $3 }'
}

# The declared repositories are read aside and unverified, since nothing is installed from them here.
offered_by_apt() (
    local scratch options
    versions_in_apt
    [[ -n $ROOT ]] || dpkg-query --show --showformat '${db:Status-Status} ${Package}\t${Version}\n' | sed -n 's/^installed //p'
    [[ -s $REPOSITORIES ]] || return 0
    scratch=$(mktemp -d)
    trap 'rm -r "$scratch"' EXIT
    mkdir -p "$scratch"/{lists/partial,none}
    awk -F '\t' '{ print "deb [trusted=yes]", $1, ($2 == "" ? "./" : $2 " " ($3 == "" ? "main" : $3)) }' \
        "$REPOSITORIES" >"$scratch/sources.list"
    options=(-o "Dir::Etc::SourceList=$scratch/sources.list" -o "Dir::Etc::SourceParts=$scratch/none"
        -o "Dir::State::Lists=$scratch/lists" -o "Dir::Cache=$scratch" -o APT::Sandbox::User=root)
    apt-get "${options[@]}" -o Acquire::Languages=none update &>/dev/null || true
    versions_in_apt "${options[@]}"
)

offered_by_dnf() (
    local scratch options
    scratch=$(mktemp -d)
    trap 'rm -r "$scratch"' EXIT
    rpm --query --all --queryformat '%{NAME}\t%{EPOCHNUM}:%{VERSION}-%{RELEASE}\n'
    query() { dnf --quiet --noplugins "$@" repoquery --queryformat $'%{name}\t%{epoch}:%{version}-%{release}'; }
    query
    [[ -s $REPOSITORIES ]] || return 0
    mapfile -t options < <(awk -F '\t' '{ print "--repofrompath=vhd-check-" NR "," $1 }' "$REPOSITORIES")
    query "${options[@]}" --disablerepo '*' --enablerepo 'vhd-check-*' --setopt "cachedir=$scratch" 2>/dev/null || true
)

# Prints the name, the pinned version and the highest that is offered, of each pin that cannot be had.
list_lacking() {
    if has_apt; then offered_by_apt; else offered_by_dnf; fi | sed 's/\t0:/\t/' | sort --version-sort |
        awk -F '\t' -v OFS='\t' '
            FILENAME == "-" { has[$1, $2]; highest[$1] = $2; next }
            { sub(/^0:/, "", $2) }
            !(($1, $2) in has) { print $1, $2, highest[$1] }' - "$PACKAGES"
}

is_later() {
    if has_apt; then dpkg --compare-versions "$1" gt "$2"; else printf '%s\n' "$2" "$1" | sort --check=quiet --version-sort; fi
}

# A later step may add a source, so only a version that another has replaced is surely gone.
check() {
    local lacking name version highest gone=() unseen=()
    [[ -e $REPOSITORIES ]] || return 0
    [[ -z $ROOT ]] || apt-get --quiet update >/dev/null
    lacking=$(list_lacking)
    while IFS=$'\t' read -r name version highest; do
        if [[ -n $highest ]] && is_later "$highest" "$version"; then
            gone+=("$name $version (now $highest)")
        elif [[ -n $name ]]; then
            unseen+=("$name $version")
        fi
    done <<<"$lacking"
    ((${#gone[@]} > 0)) || return 0
    # On few lines, since an error quotes the last ones.
    echo "the sources no longer have ${#gone[@]} of the pinned packages: $(printf '%s, ' "${gone[@]}" | sed 's/, $//')"
    ((${#unseen[@]} == 0)) ||
        echo "these are not there either, unless a later step brings them: $(printf '%s, ' "${unseen[@]}" | sed 's/, $//')"
    echo "build from a folder that \`vhd fetch --into\` kept or from an apt snapshot, or take later versions with \`--let-go\`"
    echo "if a later step adds their source, \`--no-preflight\` skips this check"
    return 1
}

case $1 in
hold) hold ;;
check) check ;;
release) release ;;
*) exit 2 ;;
esac
