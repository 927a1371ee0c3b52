#!/bin/bash
# Warns of a disk that leaves a node little room, and fails on a full one. Build time only.
set -euo pipefail

readonly WARNING_PERCENT=75 FAILURE_PERCENT=99

used=$(df --output=pcent /var/lib | tr -dc 0-9)
((used >= WARNING_PERCENT)) || exit 0

# Of the tree cut off at the fourth level, the leaves: du lists a folder just after its contents.
largest=$(
    du --one-file-system --all --max-depth 4 --block-size 1M / 2>/dev/null |
        awk -F '\t' '$2 != "/" && index(previous, $2 "/") != 1 { print } { previous = $2 }' |
        sort -rn | awk -F '\t' 'NR <= 5 { printf "%s%s (%s MiB)", (NR > 1 ? ", " : ""), $2, $1 }'
) || true
message="the disk is $used % full; raise disk_gb or drop components. Largest: $largest"
if ((used >= FAILURE_PERCENT)); then
    echo "$message"
    exit 1
fi
echo "vhd-warning $message"
