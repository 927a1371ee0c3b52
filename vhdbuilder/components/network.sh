#!/bin/bash
# Gives a guest the company's CAs and mirrors, and takes them away again. Build time only, and
# before jq is installed. Runs $NETWORK_ACTION, or its argument:
#   set-up      before the first download
#   sources     points the package sources at the mirrors; again after adding one
#   url URL     prints where to download URL from
#   restore     before capture
set -euo pipefail
shopt -s nullglob

readonly NETWORK=$VHD_STAGING/network
readonly APT_SETTINGS=/etc/apt/apt.conf.d/00vhd-snapshot
readonly SOURCES=(/etc/apt/sources.lis[t] /etc/apt/sources.list.d/* /etc/apt/mirrors/* /etc/yum.repos.d/*)
readonly TODAY=vhd-today-

has_route() {
    grep -qsx "$1" "$NETWORK/routes"
}

is_kept() {
    grep -qsx "$1" "$NETWORK/keep"
}

# Sets ANCHORS, and UPDATE to the command that reads that folder.
find_trust_store() {
    if command -v update-ca-trust >/dev/null; then
        ANCHORS=/etc/pki/ca-trust/source/anchors UPDATE=(update-ca-trust)
    else
        ANCHORS=/usr/local/share/ca-certificates UPDATE=(update-ca-certificates --fresh)
    fi
}

# rewrite TEXT FROM_COLUMN TO_COLUMN TABLE: the longest prefix that ends a part of the path wins.
rewrite() {
    awk -F '\t' -v from="$2" -v to="$3" '
        FILENAME == ARGV[1] { mirror[$from] = $to; next }
        {
            rest = $0; done = ""
            while (match(rest, /https?:\/\/[^ \t]+/)) {
                url = substr(rest, RSTART, RLENGTH); best = ""
                for (prefix in mirror)
                    if (index(url "/", prefix "/") == 1 && length(prefix) > length(best)) best = prefix
                done = done substr(rest, 1, RSTART - 1) (best ? mirror[best] : "") substr(url, length(best) + 1)
                rest = substr(rest, RSTART + RLENGTH)
            }
            print done rest
        }' "$4" - <<<"$1"
}

# through ROUTE: has the gateway fetch each address itself, so that it sees what HTTPS or loopback would hide.
through() {
    sed -E "s#(https?)://([A-Za-z0-9.-]+)(:[0-9]+)?([/[:space:]]|$)#http://\\2:3128/vhd-$1/\\1/\\2\\3\\4#g"
}

# A login is for the source's own address, and must not be kept.
has_login() {
    grep -qE '^(username|sslclientcert) *=' <<<"$1" ||
        grep -qFf <(sed -nE 's#^machine +(https?://)?([^ /]+).*#\2#p' /dev/null /etc/apt/auth.con[f] /etc/apt/auth.conf.d/*) <<<"$1"
}

# Prints TEXT with its addresses as this build is to use them.
redirect() {
    local text=$1
    [[ ! -e $NETWORK/mirrors.tsv ]] || text=$(rewrite "$text" 1 2 "$NETWORK/mirrors.tsv")
    if has_route via && ! has_login "$text"; then through via <<<"$text"; else echo "$text"; fi
}

undo_redirect() {
    local text
    text=$(sed -E 's#http://[^/]+:3128/vhd-via/(https?)/#\1://#g' <<<"$1")
    if [[ -e $NETWORK/mirrors.tsv ]]; then rewrite "$text" 2 1 "$NETWORK/mirrors.tsv"; else echo "$text"; fi
}

# add_todays_source FILE TEXT: a package that is let go comes from a copy, which no snapshot or kept folder answers.
add_todays_source() {
    local text=$2 folder=${1%/*}
    [[ $folder != /etc/apt ]] || folder=/etc/apt/sources.list.d
    [[ ! -e $NETWORK/todays-mirrors.tsv ]] || text=$(rewrite "$text" 1 2 "$NETWORK/todays-mirrors.tsv")
    ! has_route gateway || has_login "$text" || text=$(through today <<<"$text")
    echo "$text" | sed "s/^\[/[$TODAY/; s#/etc/apt/mirrors/#&$TODAY#g" >"$folder/$TODAY${1##*/}"
}

# Each file's text before and after is kept, since two sources may share one mirror.
point_sources_at_mirrors() {
    local file before after saved
    [[ -e $NETWORK/mirrors.tsv || -e $NETWORK/routes ]] || return 0
    for file in "${SOURCES[@]}"; do
        saved=$NETWORK/sources$file
        before=$(<"$file")
        [[ $file != */$TODAY* && (! -e $saved.after || $before != "$(<"$saved.after")") ]] || continue
        [[ ! -e $saved.after ]] || before=$(undo_redirect "$before")
        ! has_route today || add_todays_source "$file" "$before"
        after=$(redirect "$before")
        [[ $after != "$before" ]] || continue
        mkdir -p "${saved%/*}"
        if [[ -e $saved.after ]]; then echo "$before"; else cat "$file"; fi >"$saved.before"
        echo "$after" | tee "$saved.after" >"$file"
    done
}

restore_sources() {
    local file saved text
    for file in "${SOURCES[@]}"; do
        saved=$NETWORK/sources$file
        [[ $file != */$TODAY* ]] || rm "$file"
        [[ -e $saved.after ]] || continue
        if [[ $(<"$file") == "$(<"$saved.after")" ]]; then
            cat "$saved.before" >"$file"
        else
            text=$(undo_redirect "$(<"$file")")
            echo "$text" >"$file"
        fi
    done
}

set_up() {
    local certificate
    find_trust_store
    for certificate in "$NETWORK"/ca/*.crt; do
        install -D -m 0644 "$certificate" "$ANCHORS/vhd-${certificate##*/}"
    done
    [[ ! -d $NETWORK/ca ]] || "${UPDATE[@]}"
    if [[ -e $NETWORK/snapshot-sources && -d ${APT_SETTINGS%/*} ]]; then
        if ! grep -qFf "$NETWORK/snapshot-sources" /dev/null "${SOURCES[@]}"; then
            echo "the lock pins an apt snapshot, and network.snapshots names none of this image's sources"
            exit 1
        fi
        echo 'Acquire::Check-Valid-Until "false";' >"$APT_SETTINGS"
    fi
    point_sources_at_mirrors
}

restore() {
    local file text
    rm -f "$APT_SETTINGS"
    restore_sources
    if [[ -e $NETWORK/kept-mirrors.tsv ]]; then
        for file in "${SOURCES[@]}"; do
            [[ -e $file ]] || continue
            text=$(rewrite "$(<"$file")" 1 2 "$NETWORK/kept-mirrors.tsv")
            echo "$text" >"$file"
        done
    fi
    if [[ -d $NETWORK/ca ]] && ! is_kept ca_certificates; then
        find_trust_store
        rm -f "$ANCHORS"/vhd-*.crt
        "${UPDATE[@]}"
    fi
}

case ${1:-$NETWORK_ACTION} in
set-up) set_up ;;
sources) point_sources_at_mirrors ;;
url) redirect "$2" ;;
restore) restore ;;
*) exit 2 ;;
esac
