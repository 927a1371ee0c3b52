#!/bin/bash
# Makes Azure Container Linux boot in FIPS mode. Build time only.
set -euo pipefail
shopt -s nullglob

# The boot loader takes add-ons from a folder named after the kernel image, whose name changes.
kernels=(/boot/EFI/Linux/*.efi)
if ((${#kernels[@]} == 0)); then
    echo "there is no kernel image in /boot/EFI/Linux to add FIPS mode to"
    exit 1
fi
for kernel in "${kernels[@]}"; do
    install -D -m 0644 -t "$kernel.extra.d" /boot/acl/uki-addons/fips.addon.efi
done
install -m 0644 /dev/null /etc/system-fips
