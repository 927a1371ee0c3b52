# shellcheck shell=sh
# The container's first process, after login.sh. Lets the user $1 in, and then becomes systemd.

let_in "$1" "$(cat /run/vhd-seed/key.pub)"
start_sshd_late /run/systemd/system
# A root for a machine has sshd turned off, and no container can find the device that fstab names.
exec /sbin/init systemd.wants=ssh.service cloud-init=disabled systemd.mask=systemd-networkd-wait-online.service \
    systemd.mask=systemd-remount-fs.service
