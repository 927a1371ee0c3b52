#!/bin/bash
# Makes a bootable Debian disk, without a mount. Runs on the host, in an empty folder that holds
# `sources.list`, `setup`, `grub` and perhaps `pins`. It does not need root.
#
#   bootstrap.sh DISK GIB SUITE PACKAGES ARCH GENERATION
set -euo pipefail
shopt -s inherit_errexit

readonly ESP_MIB=100
# For two copies of the tree, in each of a few builds.
readonly AMPLE_MEMORY_GIB=8
# Never the host's, so that one base serves every commit. FAT and zip know no time before 1980.
export SOURCE_DATE_EPOCH=315619200
declare -rA LOADERS=(
    [bios]=grub-pc-bin [x64]='grub-efi-amd64-signed,shim-signed' [aa64]='grub-efi-arm64-signed,shim-signed'
)

# make_tree SUITE PACKAGES ARCH: prints it as an archive.
# The hooks undo what mmdebstrap copies from the host, and the keys that packages make. Packages would
# make the initramfs more than once, so that is left to `grub`.
make_tree() {
    local sources=() past=()
    [[ ! -s sources.list ]] || sources=(-)
    # shellcheck disable=SC2016 # mmdebstrap gives each hook the tree as $1
    [[ ! -d pins ]] || past+=(
        --setup-hook='mkdir "$1/pins"' --setup-hook='sync-in pins /pins'
        --setup-hook='bash "$1/pins/pins.sh" hold "$1" && APT_CONFIG=$MMDEBSTRAP_APT_CONFIG bash "$1/pins/pins.sh" check "$1"'
        --customize-hook='bash "$1/pins/pins.sh" release "$1" && rm -r "$1/pins"'
    )
    # shellcheck disable=SC2016
    [[ -z ${SNAPSHOT:-} ]] || past+=(
        --aptopt='Acquire::Check-Valid-Until "false"' --customize-hook='rm "$1/etc/apt/apt.conf.d/99mmdebstrap"'
    )
    # shellcheck disable=SC2016 # mmdebstrap gives each hook the tree as $1
    INITRD=No mmdebstrap --format=tar --variant=apt --architectures="$3" --include="$2,grub2-common,${LOADERS[$FIRMWARE]}" \
        --dpkgopt=force-unsafe-io --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
        --customize-hook='echo localhost >"$1/etc/hostname"; rm -f "$1/etc/resolv.conf" "$1"/etc/.resolv.conf.*' \
        --customize-hook='printf "127.0.0.1 localhost\n::1 localhost\n" >"$1/etc/hosts"' \
        --customize-hook='rm -f "$1"/etc/ssh/ssh_host_* "$1/etc/dpkg/dpkg.cfg.d/99mmdebstrap"' \
        --customize-hook='upload setup /setup' \
        --customize-hook='chroot "$1" bash /setup && rm "$1/setup"' \
        --customize-hook='upload grub /grub' \
        --customize-hook='chroot "$1" bash /grub "$ROOT_UUID" "$FIRMWARE" && rm "$1/grub"' \
        "${past[@]}" "$1" - "${sources[@]}" <sources.list
}

# lay_out_for_uefi GIB: prints where the root begins and its size, in MiB.
lay_out_for_uefi() {
    local esp=disk@@1M root_mib=$(($1 * 1024 - ESP_MIB - 2)) type=4F68BCE3-E8CD-4DB1-96E7-FBCAF984B709
    [[ $FIRMWARE != aa64 ]] || type=B921B045-1DF0-41C3-AF44-4C6F280D3FAE
    sfdisk --quiet disk >&2 <<END
label: gpt
start=1MiB, size=${ESP_MIB}MiB, type=C12A7328-F81F-11D2-BA4B-00A0C93EC93B, name=esp
size=${root_mib}MiB, type=$type, name=root
END
    printf '%s\n' "search --no-floppy --fs-uuid --set=root $ROOT_UUID" "set prefix=(\$root)/boot/grub" \
        'configfile /boot/grub/grub.cfg' >grub.cfg
    mformat -i "$esp" -T $((ESP_MIB * 2048)) -h 64 -s 32 -F -v ESP ::
    mmd -i "$esp" ::EFI ::EFI/BOOT ::EFI/debian
    mcopy -i "$esp" "tree/usr/lib/shim/shim$FIRMWARE.efi.signed" "::EFI/BOOT/BOOT${FIRMWARE^^}.EFI"
    mcopy -i "$esp" tree/usr/lib/grub/*-efi-signed/"grub$FIRMWARE.efi.signed" "::EFI/BOOT/grub$FIRMWARE.efi"
    mcopy -i "$esp" grub.cfg ::EFI/debian/grub.cfg
    echo "$((ESP_MIB + 1)) $root_mib"
}

# The same. As GRUB builds them, its first sector loads the second, which loads those that follow.
lay_out_for_bios() {
    printf '%s\n' 'label: dos' 'start=1MiB, type=83, bootable' | sfdisk --quiet disk >&2
    dd if=tree/boot/grub/i386-pc/boot.img of=disk bs=440 count=1 conv=notrunc status=none
    dd if=tree/boot/grub/i386-pc/core.img of=disk bs=512 seek=1 conv=notrunc status=none
    echo "1 $(($1 * 1024 - 1))"
}

# uuid_of WORD...: of version 8, which is for those that a program derives in its own way.
uuid_of() {
    local sum
    sum=$(sha256sum <<<"$*")
    echo "${sum:0:8}-${sum:8:4}-8${sum:13:3}-8${sum:17:3}-${sum:20:12}"
}

# The hash seed decides the order in which a folder lists its files, and some programs keep that order.
assemble() {
    local root
    tar --extract --file - --directory tree --numeric-owner --same-permissions --xattrs --xattrs-include='*' --exclude='./dev/*'
    : >tree/etc/machine-id
    truncate --size "$1G" disk
    if [[ $FIRMWARE == bios ]]; then root=$(lay_out_for_bios "$1"); else root=$(lay_out_for_uefi "$1"); fi
    mkfs.ext4 -q -F -L root -U "$ROOT_UUID" -d tree \
        -E "offset=$((${root% *} << 20)),nodiscard,hash_seed=$(uuid_of "$ROOT_UUID")" disk "${root#* }M"
    mountpoint -q tree || rm -rf tree
}

# dpkg makes, renames and syncs many small files, which is far quicker in memory. As root this script has mounts of its own.
work_in_memory() {
    local kib limit=max
    kib=$(awk '$1 == "MemAvailable:" { print $2 }' /proc/meminfo)
    [[ ! -e /sys/fs/cgroup/memory.max ]] || limit=$(</sys/fs/cgroup/memory.max)
    [[ $limit == max ]] || ((kib < limit >> 10)) || kib=$((limit >> 10))
    ((kib >> 20 >= AMPLE_MEMORY_GIB)) || return 0
    mount -t tmpfs -o mode=0711 vhd "$TMPDIR"
    mount -t tmpfs vhd tree
}

umask 022
if [[ $1 == --assemble ]]; then
    assemble "$2"
    exit
fi
case $5-$6 in
*-1) FIRMWARE=bios ;;
arm64-*) FIRMWARE=aa64 ;;
*) FIRMWARE=x64 ;;
esac
# It is written in fstab and in GRUB's files.
ROOT_UUID=$(uuid_of vhd "${@:3}")
export FIRMWARE ROOT_UUID
mkdir tree
as_root=()
if ((EUID == 0)); then work_in_memory; else as_root=(fakeroot); fi
make_tree "$3" "$4" "$5" | "${as_root[@]}" bash "$0" --assemble "$2"
mv disk "$1"
