#!/bin/bash
# Installs Ubuntu's certified kernel and libraries. Build time only.
set -euo pipefail
# shellcheck source=vhdbuilder/linux/packages/apt.sh
source "$VHD_STAGING/lib/packages.sh"
# shellcheck source=vhdbuilder/linux/ubuntu/pro.sh
source "$VHD_STAGING/lib/pro.sh"

pro_enable fips-updates
if [[ -z $(packages_installed 'linux-image-*fips*') ]]; then
    echo "Ubuntu Pro reports fips-updates as enabled, but no FIPS kernel is installed"
    exit 1
fi
# The others have higher versions, which GRUB prefers.
mapfile -t others < <(packages_installed 'linux-image-*' 'linux-modules-*' | grep -v fips)
((${#others[@]} == 0)) || packages_remove "${others[@]}"
touch /run/reboot-required
