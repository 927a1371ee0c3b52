#!/bin/bash
# Makes sure that each kernel finds its disk and network on Azure. Build time only.
set -euo pipefail
# shellcheck source=vhdbuilder/linux/lib/initramfs-tools.sh
source "$VHD_STAGING/lib/initramfs.sh"

# The last two serve sizes whose disks are NVMe.
readonly DRIVERS=(hv_vmbus hv_storvsc hv_netvsc pci_hyperv nvme)

missing_drivers() {
    local present driver
    present=$(cat "/lib/modules/$1/modules.builtin" && initramfs_list "$1") || return
    for driver in "${DRIVERS[@]}"; do
        grep -q "/${driver//_/[_-]}\.ko" <<<"$present" || echo "$driver"
    done
}

for kernel in /boot/vmlinuz-*; do
    version=${kernel#/boot/vmlinuz-}
    missing=$(missing_drivers "$version")
    [[ -n $missing ]] || continue
    mapfile -t drivers <<<"$missing"
    initramfs_add "$version" "${drivers[@]}"
    missing=$(missing_drivers "$version")
    if [[ -n $missing ]]; then
        echo "kernel $version cannot boot on Azure: it has no ${missing//$'\n'/, }"
        exit 1
    fi
done
