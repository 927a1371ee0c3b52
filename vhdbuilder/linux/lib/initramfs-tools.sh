# shellcheck shell=bash
# The initramfs functions for initramfs-tools. Build time only; mapped to lib/initramfs.sh.

# initramfs_list KERNEL_VERSION
initramfs_list() {
    lsinitramfs "/boot/initrd.img-$1"
}

# initramfs_add KERNEL_VERSION MODULE...: later kernels get the modules too.
initramfs_add() {
    printf '%s\n' "${@:2}" >>/etc/initramfs-tools/modules
    update-initramfs -u -k "$1"
}
