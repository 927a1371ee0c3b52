#!/bin/bash
# Makes Azure Linux boot in FIPS mode. Build time only.
set -euo pipefail
# shellcheck source=vhdbuilder/linux/packages/dnf.sh
source "$VHD_STAGING/lib/packages.sh"

# The arm64 base comes that way.
! grep -qsx 1 /proc/sys/crypto/fips_enabled || exit 0

packages_install dracut-fips
arguments=fips=1
# The initramfs checks the kernel's file, and must be told of a partition of its own.
if mountpoint -q /boot; then
    arguments+=" boot=UUID=$(findmnt --noheadings --output UUID /boot)"
fi
mkdir -p /etc/default/grub.d
echo "GRUB_CMDLINE_LINUX=\"\$GRUB_CMDLINE_LINUX $arguments\"" >/etc/default/grub.d/60-fips.cfg
dracut --force --regenerate-all
grub2-mkconfig --output /boot/grub2/grub.cfg
touch /run/reboot-required
