#!/bin/bash
# Takes what a node added out of its host's network. Runs in a root, for `vhd machine` and forget-ports.service.
#
#   network.sh survey          prints those of a node's things that the host has
#   network.sh clean-up        removes all but those that an earlier survey, on stdin, names
#   network.sh forget-ports    removes the host ports of a machine's pods
set -euo pipefail
shopt -s nullglob

readonly CHAINS='(POD-MASQUERADE|KUBE-[^ ]+|CNI-HOSTPORT-[^ ]+)'
# Those of iptables, as nft names them.
readonly TABLES='^ip6? (filter|nat|mangle|raw)$'
readonly GUARD='-A FORWARD -d 168.63.129.16/32 -p tcp -m tcp --dport 80 -j DROP'

# In the order in which they can be removed: jumps from other chains, the chains, and then the rest.
survey() {
    local program
    for program in iptables ip6tables; do
        "$program-save" | awk -v program="$program" -v chains="$CHAINS" -v guard="$GUARD" '
            /^\*/ { place = program " " substr($0, 2) }
            $0 ~ "^:" chains " " { found[++count] = place " " substr($1, 2) }
            $0 == guard || ($0 ~ "^-A .* -[jg] " chains "$" && $2 !~ "^" chains "$") { print "rule", place, substr($0, 4) }
            END {
                for (at = 1; at <= count; at++) print "rules", found[at]
                for (at = 1; at <= count; at++) print "chain", found[at]
            }'
    done
    nft list chains | awk -v tables="$TABLES" '
        $1 == "table" { table = $2 " " $3; is_ours = table ~ tables }
        is_ours && $1 == "chain" { chain = $2 }
        is_ours && $1 == "type" { print "hook", table, chain }'
    nft list tables | awk -v tables="$TABLES" '$2 " " $3 ~ tables || $3 == "kube-proxy"'
    [[ ! -e /sys/class/net/cbr0 ]] || echo link cbr0
}

# remove_if_empty table|chain NAME...: iptables makes each as it first needs it, for whoever that is.
remove_if_empty() {
    local content
    content=$(nft list "$@" 2>/dev/null)
    ! grep -qvE '^\s*((table|chain) .*[{]|type .* policy accept;|[}]|#.*|)$' <<<"$content" || return 0
    nft delete "$@"
}

# remove KIND WORD WORD REST: a line of the survey.
remove() {
    case $1 in
    rule) printf '%s\n' "*$3" "-D $4" COMMIT | "$2-restore" --wait --noflush ;;
    rules) "$2" --wait --table "$3" --flush "$4" ;;
    chain) "$2" --wait --table "$3" --delete-chain "$4" ;;
    hook) remove_if_empty chain "$2" "$3" "$4" ;;
    table) if [[ $3 == kube-proxy ]]; then nft delete table "$2" "$3"; else remove_if_empty table "$2" "$3"; fi ;;
    link) ip link delete "$2" ;;
    esac
}

# The portmap plugin gives each pod a chain, and names its network in the jump. Other containers of the
# host use that plugin too.
forget_ports() {
    local networks program jumps
    networks=$(jq --null-input --raw-output '"pods", (inputs.name // empty) | "dnat name: \\\"\(.)\\\" "' /etc/cni/net.d/*.conflist </dev/null) || true
    for program in iptables ip6tables; do
        jumps=$("$program-save" | grep '^-A CNI-HOSTPORT-DNAT ' | grep -F "$networks") || continue
        awk 'BEGIN { print "*nat" } { sub(/^-A/, "-D"); print; chains[$NF] }
            END { for (chain in chains) print "-F " chain "\n-X " chain; print "COMMIT" }' <<<"$jumps" |
            "$program-restore" --wait --noflush
    done
}

# is_shared PROGRAM LINE: whether that line of the survey is portmap's, and another container needs it.
is_shared() {
    [[ $2 == *CNI-HOSTPORT-* && $("$1-save") == *$'\n-A CNI-HOSTPORT-DNAT '* ]]
}

clean_up() {
    local before now line kind one two rest status=0
    before=$'\n'$(cat)$'\n'
    forget_ports
    now=$(survey)
    while read -r line; do
        [[ -n $line && $before != *$'\n'"$line"$'\n'* ]] || continue
        read -r kind one two rest <<<"$line"
        is_shared "$one" "$line" </dev/null || remove "$kind" "$one" "$two" "$rest" </dev/null || status=1
    done <<<"$now"
    return "$status"
}

case ${1:-} in
survey) survey ;;
clean-up) clean_up ;;
forget-ports) forget_ports ;;
*) echo "usage: ${0##*/} survey|clean-up|forget-ports" >&2 && exit 2 ;;
esac
