#!/bin/bash
# Gives a bootstrapped Debian its initramfs and the usual GRUB set-up. Runs once, inside the new system.
#
#   bootstrap_grub.sh ROOT_UUID bios|x64|aa64
set -euo pipefail

write_settings() {
    local console='console=tty1 console=ttyS0,115200 earlyprintk=ttyS0,115200'
    [[ $2 != aa64 ]] || console='console=tty1 console=ttyAMA0,115200 earlycon'
    mkdir -p /boot/grub /etc/default/grub.d
    echo "UUID=$1 / ext4 defaults,discard,errors=remount-ro 0 1" >/etc/fstab
    if [[ $2 != bios ]]; then
        mkdir -p /boot/efi
        echo 'LABEL=ESP /boot/efi vfat umask=0077,nofail 0 0' >>/etc/fstab
    fi
    [[ -e /etc/default/grub ]] || cp /usr/share/grub/default/grub /etc/default/grub
    cat >/etc/default/grub.d/10-cloud.cfg <<END
GRUB_TIMEOUT=0
GRUB_TERMINAL=console
GRUB_CMDLINE_LINUX="\$GRUB_CMDLINE_LINUX $console"
END
}

# A container has no device for its root, so GRUB's tools could not run there, and its own hook skips them.
work_in_containers() {
    local event
    dpkg-divert --quiet --local --rename --add /usr/sbin/grub-probe
    cat >/usr/sbin/grub-probe <<'END'
#!/bin/sh
# In a container, answers for the root file system that /etc/fstab names.
[ -e /run/systemd/container ] || [ -n "${GRUB_WITHOUT_DEVICE:-}" ] || exec /usr/sbin/grub-probe.distrib "$@"
root=$(findmnt --fstab --noheadings --output SOURCE /)
case " $* " in
*' --target=device '*) echo "$root" ;;
*' --target=fs_uuid '*) echo "${root#UUID=}" ;;
*' --target=fs '* | *' -t fs '*) echo ext2 ;;
esac
END
    chmod +x /usr/sbin/grub-probe
    for event in postinst postrm; do
        printf '%s\n' '#!/bin/sh' '[ ! -e /run/systemd/container ] || update-grub' >"/etc/kernel/$event.d/zz-update-grub-in-container"
        chmod +x "/etc/kernel/$event.d/zz-update-grub-in-container"
    done
}

# All that grub-install does for a BIOS, but for writing to the disk.
make_core_image() {
    cp -r /usr/lib/grub/i386-pc /boot/grub/
    grub-mkimage --format i386-pc --prefix '(,msdos1)/boot/grub' --output /boot/grub/i386-pc/core.img biosdisk part_msdos ext2
}

# GRUB has no settings yet, so its own hook does nothing.
make_initramfs() {
    local kernel
    unset INITRD
    for kernel in /boot/vmlinuz-*; do
        [[ -e $kernel ]] || continue
        linux-update-symlinks install "${kernel#*-}" "$kernel"
        run-parts --exit-on-error --arg "${kernel#*-}" --arg "$kernel" /etc/kernel/postinst.d
    done
}

make_initramfs
write_settings "$@"
work_in_containers
[[ $2 != bios ]] || make_core_image
GRUB_WITHOUT_DEVICE=yes update-grub
