# shellcheck shell=bash
# Ubuntu. The layout and the stock files follow livecd-rootfs (live-build/ubuntu-cpc). Package names, and which of them
# each release has, follow the package lists in AgentBaker's release notes (vhdbuilder/release-notes/AKSUbuntu).

# shellcheck source=tests/lookalike/ubuntu/debs.sh
source "$HERE/ubuntu/debs.sh"
# shellcheck source=tests/lookalike/ubuntu/kernels.sh
source "$HERE/ubuntu/kernels.sh"

declare -rA CODENAMES=([20.04]=focal [22.04]=jammy [24.04]=noble [26.04]=resolute)
readonly CODENAME=${CODENAMES[$OS_VERSION]}
readonly ARCHIVE=$WEB/archive.ubuntu.com/ubuntu STOCK=$WORK/stock

make_base() {
    debian_install "$TREE" cloud-init cloud-guest-utils netplan.io dhcpcd-base initramfs-tools linux-base grub2-common \
        grub-efi-amd64-bin open-iscsi rsyslog cron ethtool
    lay_over "$HERE/ubuntu/files" "$TREE"
    offer_debian_packages conntrack ipset jq socat cifs-utils nfs-common auditd nftables wireguard-tools
    install_stock_packages
    [[ $OS_VERSION != 26.04 ]] || use_rust_programs
    offer_kernels
    sign_repository "$ARCHIVE" "$CODENAME"
    offer_components
    offer_pro
    become_ubuntu
    finish_tree ubuntu
    assemble
}

offer_debian_packages() {
    rm -f "$TREE"/var/cache/apt/archives/*.deb
    debian_install "$TREE" --download-only "$@"
    install -D -m 0644 -t "$ARCHIVE/pool" "$TREE"/var/cache/apt/archives/*.deb
}

install_stock_packages() {
    local name debs agent=$WORK/walinuxagent
    # GRUB refuses an apport before 2.1.
    for name in apport open-vm-tools packagekit snapd ufw; do
        make_deb "$STOCK" "$name" 3 ''
    done
    make_deb "$STOCK" ubuntu-pro-client 1 "$HERE/ubuntu/pro-client"
    # So that an upgrade has something to do.
    make_deb "$ARCHIVE" ubuntu-pro-client 2 "$HERE/ubuntu/pro-client"
    # Debian's unit starts only on Hyper-V, so the agent never asks for Azure's wire server.
    cp -a "$(debian_files waagent "$SUITE")" "$agent"
    sed -i 's/^Package: .*/Package: walinuxagent/' "$agent/DEBIAN/control"
    sed -i 's/ -p waagent/ -p walinuxagent/' "$agent"/DEBIAN/p*
    dpkg-deb -Zgzip -z1 --build "$agent" "$STOCK/pool/" >/dev/null
    make_stock_kernel
    cp "$STOCK"/pool/*.deb "$TREE/tmp/"
    debs=("$TREE"/tmp/*.deb)
    debian_install "$TREE" --no-remove "${debs[@]#"$TREE"}"
    inside "$TREE" systemctl --quiet enable systemd-networkd.service ua-timer.timer
}

# As coreutils-from-uutils and sudo-rs do it. The three programs that are left out are still GNU's.
use_rust_programs() {
    local program
    # The newer uutils needs the newer C library.
    for program in libc6 libc-bin rust-coreutils; do
        cp -a --remove-destination "$(debian_files "$program" "$NEWER")/usr" "$TREE/"
    done
    for program in $(inside "$TREE" dpkg-query --listfiles coreutils | sed -n 's|^/usr/bin/||p' | grep -vxE 'cp|mv|rm'); do
        [[ ! -e $TREE/usr/lib/cargo/bin/coreutils/$program ]] || ln -sf "../lib/cargo/bin/coreutils/$program" "$TREE/usr/bin/"
    done
    install -m 4755 "$(debian_files sudo-rs "$NEWER")/usr/bin/sudo-rs" "$TREE/usr/bin/sudo"
}

offer_components() {
    local -A packages=([runc]=moby-runc [containerd]=moby-containerd [acr-credential-provider]=azure-acr-credential-provider)
    local repository=$WEB/packages.microsoft.com/ubuntu/$OS_VERSION/prod name version files needs
    while read -r name version _; do
        files=$WORK/$name-$version needs=
        component_files "$name" "$version" "$files"
        # It has one kubelet, which a node needs whatever its label.
        [[ $name$OS_VERSION != kubelet26.04 ]] || cp "$(command -v kubelet)" "$files/usr/bin/"
        if [[ $name == containerd ]]; then
            needs='Depends: moby-runc'
            maintainer_script "$files" postinst 'systemctl enable --now containerd.service'
        fi
        make_deb "$repository" "${packages[$name]:-$name}" "$version" "$files" ${needs:+"$needs"}
    done < <(list_components)
    sign_repository "$repository" "$CODENAME"

    files=$WORK/packages-microsoft-prod
    mkdir -p "$files"/{etc/apt/sources.list.d,usr/share/keyrings}
    signer --export >"$files/usr/share/keyrings/microsoft-prod.gpg"
    echo "deb [arch=amd64 signed-by=/usr/share/keyrings/microsoft-prod.gpg] https://${repository#"$WEB"/} $CODENAME main" \
        >"$files/etc/apt/sources.list.d/microsoft-prod.list"
    make_deb "$WORK/sources" packages-microsoft-prod "1.0-ubuntu$OS_VERSION" "$files"
    install -D "$WORK"/sources/pool/*.deb "$WEB/packages.microsoft.com/config/ubuntu/$OS_VERSION/packages-microsoft-prod.deb"
}

offer_pro() {
    local service
    for service in infra apps; do
        sign_repository "$WEB/esm.ubuntu.com/$service/ubuntu" "$CODENAME-$service-security"
    done
    offer_fips_kernel "$WEB/esm.ubuntu.com/fips-updates/ubuntu"
    sign_repository "$WEB/esm.ubuntu.com/fips-updates/ubuntu" "$CODENAME-updates" UbuntuFIPSUpdates
    for service in esm-infra esm-apps fips; do
        signer --export >"$TREE/usr/share/keyrings/ubuntu-pro-$service.gpg"
    done
}

become_ubuntu() {
    local keyring=/usr/share/keyrings/ubuntu-archive-keyring.gpg
    printf '%s\n' "PRETTY_NAME=\"Ubuntu $OS_VERSION LTS\"" 'NAME="Ubuntu"' "VERSION_ID=\"$OS_VERSION\"" \
        "VERSION_CODENAME=$CODENAME" ID=ubuntu ID_LIKE=debian "UBUNTU_CODENAME=$CODENAME" >"$TREE/usr/lib/os-release"
    signer --export >"$TREE$keyring"
    echo "deb [signed-by=$keyring] http://archive.ubuntu.com/ubuntu $CODENAME main" >"$TREE/etc/apt/sources.list"
    sed -i 's/^\( *distro:\) debian/\1 ubuntu/; s/^\( *name:\) debian/\1 ubuntu/' "$TREE/etc/cloud/cloud.cfg"
    # open-iscsi makes it at the first boot.
    echo GenerateName=yes >"$TREE/etc/iscsi/initiatorname.iscsi"
}

assemble() {
    local boot=()
    if [[ $IS_CVM == true ]]; then
        mkdir -p "$TREE/boot/efi/EFI/ubuntu"
        chroot "$TREE" nullbootctl
        sed -i /^LABEL=BOOT/d "$TREE/etc/fstab"
        take_out /boot/efi esp
    else
        take_out /boot/efi esp
        install_grub "$WORK/esp" grub/grub.cfg 'vmlinuz root=LABEL=cloudimg-rootfs ro quiet console=tty1 console=ttyS0' initrd.img
        take_out /boot boot
        boot=("16 400 boot BOOT $WORK/boot")
    fi
    printf '%s\n' "15 300 esp UEFI $WORK/esp" "${boot[@]}" "1 1800 root cloudimg-rootfs $TREE" | make_disk
}

# Where Canonical has it. There is no such image for confidential VMs.
publish_base() {
    local folder=$WEB/cloud-images.ubuntu.com/releases/$OS_VERSION/release kind=server name
    [[ $OS_VERSION != 26.04 ]] || folder=$WEB/cloud-images.ubuntu.com/minimal/releases/$CODENAME/release kind=minimal
    [[ $IS_CVM != true ]] || return 0
    name=ubuntu-$OS_VERSION-$kind-cloudimg-amd64.img
    mkdir -p "$folder"
    ln "$1" "$folder/$name"
    echo "$2 *$name" >"$folder/SHA256SUMS"
}
