#!/bin/bash
# Mounts $DISK, and keeps it booted through reboots until SIGTERM. Runs on the host, in a mount
# namespace of its own: however it ends, its mounts and loop devices end with it.
set -euo pipefail

# Without systemd on the host nothing gives the container a cgroup, and two would share one.
hierarchies=()
if [[ ! -d /run/systemd/system ]]; then
    for hierarchy in /sys/fs/cgroup /sys/fs/cgroup/unified /sys/fs/cgroup/systemd; do
        [[ ! -e $hierarchy/cgroup.procs ]] || hierarchies+=("$hierarchy")
    done
fi

remove_cgroups() {
    local hierarchy group
    for hierarchy in "${hierarchies[@]}"; do
        for group in "$hierarchy"/vhd-guest-*; do
            if [[ ${group##*-} == "$$" || ! -e /proc/${group##*-} ]]; then
                find "$group" -depth -type d -delete 2>/dev/null || true
            fi
        done
    done
}

start_container() {
    local hierarchy unit=()
    for hierarchy in "${hierarchies[@]}"; do
        mkdir -p "$hierarchy/vhd-guest-$$"
        echo "$BASHPID" >"$hierarchy/vhd-guest-$$/cgroup.procs"
        unit=(--keep-unit)
    done
    # A session of its own, because a second SIGTERM would cut the shutdown short.
    SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 SYSTEMD_NSPAWN_LOCK=0 exec setsid setpriv --pdeathsig KILL \
        systemd-nspawn --quiet --directory root --machine "vhd-$$" --hostname localhost \
        --register=no "${unit[@]}" --settings=no --resolv-conf=off --timezone=off --link-journal=no \
        --console=read-only --kill-signal SIGRTMIN+4 --capability CAP_NET_ADMIN \
        --bind-ro "${PWD//:/\\:}/seed:/run/vhd-seed" /bin/sh /run/vhd-seed/init.sh "$LOGIN_USER"
}

# shellcheck disable=SC2317 # a trap calls it
stop() {
    [[ -n $stopping ]] || kill -TERM "$container" 2>/dev/null || true
    stopping=yes
}

# On a cloud image cloud-init would do this. Growing a mounted file system needs a capability
# that some hosts withhold. Holding the device open keeps it attached after the unmount.
grow_root() (
    local device
    mount -o "loop,${ROOT_EXTENT:?}" "$DISK" root
    device=$(findmnt --noheadings --output SOURCE --types ext4 root) || device=/dev/null
    exec 3<"$device"
    umount root
    [[ $device == /dev/null ]] || resize2fs -f "$device"
)

trap remove_cgroups EXIT
mkdir -p root /run/systemd/nspawn
# A systemd-nspawn that is killed leaves its folders here.
mount -t tmpfs -o mode=0755 nspawn /run/systemd/nspawn
[[ ${IS_GROWN:?} == true ]] || grow_root
mount -o "loop,${ROOT_EXTENT:?}" "$DISK" root
[[ -z ${BOOT_EXTENT:-} ]] || mount -o "loop,$BOOT_EXTENT" "$DISK" root/boot

readonly REBOOTED=133
stopping=
status=$REBOOTED
while ((status == REBOOTED)) && [[ -z $stopping ]]; do
    remove_cgroups
    start_container &
    container=$!
    trap stop TERM
    # A signal interrupts `wait`, and the next call gives the real status.
    while kill -0 "$container" 2>/dev/null; do wait "$container" || true; done
    status=0
    wait "$container" || status=$?
done
# What the shutdown has deleted leaves the disk file too. `vhd` holds the file systems open, to
# learn of failed writes, and they are unmounted when it lets go.
for mount in root ${BOOT_EXTENT:+root/boot}; do
    sync --file-system "$mount" || true
    fstrim "$mount" 2>/dev/null || true
done
exit "$status"
