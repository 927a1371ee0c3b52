#!/bin/bash
# Checks that an image is generalised, and that its platform can boot it. Never stays on a node.
#
# Usage: verify.sh [CHECK...]
# The checks are the functions `check_*` of verify/. Each prints what is wrong, or nothing.
set -uo pipefail
shopt -s nullglob dotglob
export LC_ALL=C
cd / || exit 2

# The checks ask the image's own programs, which may leave no log or state behind, and must answer
# for the next boot and not for this one. So they get a read-only disk and an empty /run.
# As a slave, the namespace still sees an EFI partition that is mounted on demand.
if [[ ${1:-} != --apart ]]; then
    exec unshare --mount --propagation slave bash "$0" --apart "$@"
fi
shift
mount --no-mtab --types tmpfs --options mode=0755 verify /run || exit 2
for folder in / /etc /home /root /tmp /var /var/log /var/tmp; do
    ! mountpoint -q "$folder" || mount --no-mtab --options remount,bind,ro none "$folder" || exit 2
done
export TMPDIR=/run

# shellcheck source=vhdbuilder/linux/verify/files.sh
source "$VHD_STAGING/lib/verify/files.sh" || exit 2
# shellcheck source=vhdbuilder/linux/verify/leftovers.sh
source "$VHD_STAGING/lib/verify/leftovers.sh" || exit 2
# shellcheck source=vhdbuilder/linux/verify/proxy.sh
source "$VHD_STAGING/lib/verify/proxy.sh" || exit 2
# shellcheck source=vhdbuilder/linux/verify/boot.sh
source "$VHD_STAGING/lib/verify/boot.sh" || exit 2
# shellcheck source=vhdbuilder/linux/verify/provisioning.sh
source "$VHD_STAGING/lib/verify/provisioning.sh" || exit 2
# shellcheck source=vhdbuilder/linux/verify/generic.sh
[[ ${VHD_PLATFORM:-} != generic ]] || source "$VHD_STAGING/lib/verify/generic.sh" || exit 2
# shellcheck source=vhdbuilder/linux/verify/container.sh
[[ ${VHD_PLATFORM:-} != container ]] || source "$VHD_STAGING/lib/verify/container.sh" || exit 2

names=("$@") failures=()
(($# > 0)) || mapfile -t names < <(compgen -A function check_ | sed 's/^check_//; y/_/-/')
# Side by side, since the disk cannot change.
for name in "${names[@]}"; do
    "check_${name//-/_}" &>"/run/findings-$name" </dev/null &
done
wait
for name in "${names[@]}"; do
    findings=$(<"/run/findings-$name")
    if [[ -z $findings ]]; then
        echo "ok $name"
    else
        failures+=("not ok $name: ${findings//$'\n'/, }")
    fi
done
# Last, because a failed step is shown by its last lines.
if ((${#failures[@]} > 0)); then
    printf '%s\n' "${failures[@]}"
    exit 1
fi
