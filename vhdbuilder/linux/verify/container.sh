# shellcheck shell=bash
# Replaces those checks of verify.sh that concern a virtual machine, for a root. Build time only.

unset -f check_hyperv_drivers check_serial_console check_provisioning_runs check_guest_agent_is_enabled

check_no_kernel() {
    kernel_versions | sed 's/^/it has the kernel /'
    existing /boot/grub
}

# A machine shares its host's network, where these would provision the host, or take its ports.
check_leaves_the_host_alone() {
    local unit
    command -v cloud-init
    for unit in {walinuxagent,waagent,chrony,NetworkManager,networking,ufw,firewalld,netfilter-persistent}.service ssh.{service,socket}; do
        ! starts_at_boot "$unit" || echo "$unit is enabled"
    done
}

# An OCI layer cannot hold the marks by which overlayfs hides the files of a lower layer.
check_no_unpacked_images() {
    [[ -z $(existing /var/lib/containerd/io.containerd.snapshotter.v1.overlayfs/snapshots/*) ]] ||
        echo "containerd has unpacked an image; list it as a component, or import it with --no-unpack"
}
