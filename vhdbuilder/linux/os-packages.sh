#!/bin/bash
# Brings the OS up to date, and installs what a node and Azure need. Build time only.
set -euo pipefail
# shellcheck source=vhdbuilder/linux/os/debian.sh
source "$VHD_STAGING/lib/os.sh"

[[ ! -d $VHD_STAGING/pins ]] || bash "$VHD_STAGING/pins/pins.sh" check
kernels_before=$(echo /boot/vmlinuz-*)
packages_upgrade
os_install_packages

# A container runs on the host's kernel, whatever the image holds.
if [[ $VHD_BUILDER != nspawn && $(echo /boot/vmlinuz-*) != "$kernels_before" ]]; then
    touch /run/reboot-required
fi
