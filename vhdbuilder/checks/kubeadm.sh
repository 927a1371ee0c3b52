#!/bin/bash
# Checks that a booted image has what kubeadm and Cluster API Azure expect. Runs under `vhd test`.
set -uo pipefail
shopt -s nullglob
# shellcheck source=parts/linux/node/lib/cri.sh
source /opt/azure/containers/lib/cri.sh || exit

VERSION=v$(jq -r .kubernetes_version "$VHD_BUILD_RECORD")

# report NAME FINDINGS
report() {
    if [[ -z $2 ]]; then echo "ok $1"; else echo "not ok $1: ${2//$'\n'/, }"; fi
}

versions() {
    local said
    for said in "$(cat /etc/kubernetes-version)" "$(kubeadm version --output short)" "$(kubelet --version)" \
        "$(kubectl version --client | head -n 1)"; do
        [[ "$said " == *"$VERSION"[!0-9]* ]] || echo "\`$said\` is not $VERSION"
    done
}

programs() {
    local name
    for name in conntrack curl ebtables iptables jq losetup mount.nfs runc socat /opt/cni/bin/{bridge,host-local,loopback,portmap}; do
        [[ -x $(command -v "$name") ]] || echo "$name is missing"
    done
    for name in dockerd ntpd conntrackd; do
        ! pgrep -x "$name" >/dev/null || echo "$name is running"
    done
}

runtime() {
    local status
    crictl ps >/dev/null || echo "crictl cannot list containers"
    status=$(cri_status)
    [[ $status == *'"SystemdCgroup":true'* ]] || echo "containerd does not use systemd's cgroups"
    containerd config dump 2>/dev/null | grep -E '^\s*sandbox(_image)? =' | grep -F "$(cat /opt/azure/containers/sandbox-image)" >/dev/null ||
        echo "containerd's sandbox image is not the cached one"
}

# A local file stands for its component, whatever name it has.
control_plane_images() {
    local registry substitutes listed image name
    registry=$(jq -r '.components[] | select(.name == "kube-apiserver" and (.local | not)).source | sub("/kube-apiserver[:@].*"; "")' \
        "$VHD_BUILD_RECORD")
    substitutes=$(jq -r '.components[] | select(.local).name' "$VHD_BUILD_RECORD")
    listed=$(kubeadm config images list --kubernetes-version "$VERSION" --image-repository "${registry:-registry.k8s.io}" 2>&1) ||
        { echo "$listed" && return; }
    # A line with a space is a warning, such as that the machine has no default route.
    grep -v ' ' <<<"$listed" | while read -r image; do
        name=${image##*/}
        grep -qxF "${name%:*}" <<<"$substitutes" || [[ $(cri_image "$image" </dev/null) == @(present|pinned) ]] || echo "$image is not cached"
    done
}

# A container can neither audit nor set the time.
services() {
    local unit running=(containerd)
    systemd-detect-virt --quiet --container || running+=(auditd chronyd)
    for unit in containerd kubelet auditd; do
        [[ $(systemctl is-enabled "$unit") == enabled ]] || echo "$unit is not enabled"
    done
    for unit in "${running[@]}"; do
        systemctl is-active --quiet "$unit" || echo "$unit is not running"
    done
    ! systemctl is-active --quiet kubelet || echo "kubelet is running"
    for unit in apt-daily{,-upgrade}.timer; do
        ! systemctl is-active --quiet "$unit" || echo "$unit is running"
    done
    for unit in cloud-{config,final}.service; do
        systemctl show --property After "$unit" | grep -qw containerd.service || echo "$unit does not wait for containerd"
    done
}

kernel() {
    local setting key
    for setting in net.bridge.bridge-nf-call-ip{,6}tables=1 net.ipv4.ip_forward=1 net.ipv6.conf.all.{forwarding=1,disable_ipv6=0} \
        vm.overcommit_memory=1 kernel.panic{=10,_on_oops=1}; do
        key=${setting%=*}
        [[ $(cat "/proc/sys/${key//.//}") == "${setting#*=}" ]] || echo "$key is not ${setting#*=}"
    done
    grep -qw overlay /proc/filesystems || echo "the kernel has no overlay file system"
    systemd-detect-virt --quiet --container || awk 'NR > 1 { print "swap is on: " $1 }' /proc/swaps
    findmnt --fstab --types swap --noheadings --output SOURCE | sed 's/^/fstab has swap on /'
}

# A control plane keeps etcd on /dev/disk/azure/scsi1/lun0. cloud-init's rules name that controller only to skip it.
disk_names() {
    grep -s scsi1 /{etc,usr/lib}/udev/rules.d/*azure*.rules /dev/null | grep -v '_end"' >/dev/null ||
        echo "no rule of udev names Azure's data disks"
}

core_files() {
    find /core /core.* /var/crash /var/lib/systemd/coredump -type f 2>/dev/null
}

report versions "$(versions 2>&1)"
report programs "$(programs 2>&1)"
report runtime "$(runtime 2>&1)"
report control-plane-images "$(control_plane_images 2>&1)"
report services "$(services 2>&1)"
if [[ -n ${VHD_NATIVE:-} ]]; then echo "skip kernel: $VHD_NATIVE"; else report kernel "$(kernel 2>&1)"; fi
[[ ${VHD_PLATFORM:-} == generic ]] || report disk-names "$(disk_names 2>&1)"
report core-files "$(core_files 2>&1)"
