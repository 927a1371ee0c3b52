#!/bin/bash
# Turns the base of a virtual machine into that of a container, and brings it up to date. Build time only.
set -euo pipefail
# shellcheck source=vhdbuilder/linux/os/debian.sh
source "$VHD_STAGING/lib/os.sh"

# What Flex Node's agent expects, what a node needs, and what builds log in with.
readonly NEEDED=(
    systemd systemd-sysv dbus curl ca-certificates iproute2 nftables iptables kmod udev procps wireguard-tools
    conntrack ethtool ipset jq socat openssh-server sudo
)

# The loader goes first, so that no kernel's removal updates its menu.
remove_what_boots() {
    local loaders
    if [[ -n $(dpkg-divert --list /usr/sbin/grub-probe) ]]; then
        rm /usr/sbin/grub-probe
        dpkg-divert --quiet --local --rename --remove /usr/sbin/grub-probe
    fi
    rm -f /etc/kernel/post{inst,rm}.d/zz-update-grub-in-container
    mapfile -t loaders < <(packages_installed 'grub*' 'shim*')
    ((${#loaders[@]} == 0)) || apt_get --allow-remove-essential purge "${loaders[@]}"
    # In one run with the kernel, these would make its initramfs once more.
    packages_remove 'linux-image-*' 'linux-modules-*' 'linux-headers-*' 'linux-*tools-*'
    packages_remove 'initramfs-tools*' 'dracut*' 'cloud-*' waagent walinuxagent 'hyperv-*' 'netplan*' dosfstools fdisk \
        chrony systemd-{resolved,timesyncd} apport lxd-installer multipath-tools open-iscsi open-vm-tools packagekit \
        pollinate snapd ufw unattended-upgrades
    apt_get -o APT::AutoRemove::RecommendsImportant=false -o APT::AutoRemove::SuggestsImportant=false --purge autoremove
    find /boot -xdev -mindepth 1 ! -name lost+found -delete
    rm -rf /etc/{cloud,netplan,default/grub,default/grub.d} /var/lib/{cloud,waagent} /usr/lib/modules/*
    : >/etc/fstab
}

[[ ! -d $VHD_STAGING/pins ]] || bash "$VHD_STAGING/pins/pins.sh" check
packages_install "${NEEDED[@]}"
remove_what_boots
packages_upgrade
