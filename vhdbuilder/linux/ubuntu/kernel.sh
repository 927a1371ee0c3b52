#!/bin/bash
# Replaces the base's kernel, which rolls from series to series, by Azure's long-term one. Build time only.
# KERNEL_FLAVOUR is `azure`, or `azure-fde` for a confidential VM.
set -euo pipefail
# shellcheck source=vhdbuilder/linux/packages/apt.sh
source "$VHD_STAGING/lib/packages.sh"

series=lts-$VHD_OS_VERSION
packages=("linux-image-$KERNEL_FLAVOUR-$series" linux-{headers,tools,cloud-tools}-azure-"$series")
# From 26.04 on, all modules come with the kernel.
if apt-cache show "linux-modules-extra-azure-$series" &>/dev/null; then
    packages+=("linux-modules-extra-azure-$series")
fi
apt_get --no-install-recommends --download-only install "${packages[@]}"

# The boot manager of a confidential VM refuses to be left without a kernel.
boot_manager=$(packages_installed nullboot)
[[ -z $boot_manager ]] || apt_get --allow-remove-essential purge nullboot
# GRUB starts the highest version, so none may stay.
packages_remove 'linux-*azure*' 'linux-*generic*' 'linux-*virtual*' 'linux-*kvm*' 'linux-image-*'
packages_install "${packages[@]}"
[[ -z $boot_manager ]] || packages_install nullboot
touch /run/reboot-required
