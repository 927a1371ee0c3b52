#!/bin/bash
# Moves a root between a disk and files. Runs on the host, as root, in a mount namespace of its own.
#
#   root.sh pack DISK EXTENT ARCHIVE
#   root.sh lay-out TREE DISK
set -euo pipefail

# Extended attributes hold the capabilities of programs. The options for pax keep this run out of the headers.
pack() {
    mkdir -p root
    mount -o "ro,loop,$2" "$1" root
    tar --create --file "$3" --directory root --sort=name --numeric-owner --xattrs --xattrs-include='*' \
        --format=pax --pax-option='exthdr.name=%d/PaxHeaders/%f,delete=atime,delete=ctime' \
        --anchored --exclude=./lost+found --exclude='./dev/*' --exclude='./run/*' .
}

lay_out() {
    local mib
    mib=$(($(du --summarize --block-size 1M "$1" | cut -f1) + 4096))
    truncate --size "$((mib + 1))M" "$2"
    printf '%s\n' 'label: dos' 'start=1MiB, type=83' | sfdisk --quiet "$2"
    mkfs.ext4 -q -F -d "$1" -E "offset=$((1 << 20)),nodiscard" "$2" "${mib}M"
    rm -rf "$1"
}

"${1//-/_}" "${@:2}"
