# shellcheck shell=bash
# The initramfs functions for dracut. Build time only; mapped to lib/initramfs.sh.

# initramfs_list KERNEL_VERSION
initramfs_list() {
    lsinitrd "/boot/initramfs-$1.img"
}

# initramfs_add KERNEL_VERSION MODULE...: later kernels get the modules too.
initramfs_add() {
    echo "add_drivers+=\" ${*:2} \"" >>/etc/dracut.conf.d/60-azure-drivers.conf
    dracut --force "/boot/initramfs-$1.img" "$1"
}
