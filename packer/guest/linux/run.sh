#!/bin/bash
# Runs the operations that it is given, in order. Build time only, as root, on every builder.
# Lines that start with `vhd-begin` and `vhd-sealed` tell the host how far it has come.
set -euo pipefail
shopt -s nullglob
exec 2>&1 </dev/null
umask 022
cd /
export HOME=/root

readonly STAGING=/var/lib/vhd-build
readonly CLOUD_INIT_SECONDS=900
readonly CLOUD_INIT_OFF=/etc/cloud/cloud-init.disabled
# Takes cloud-init's place in some QEMU guests.
readonly LOGIN_GENERATOR=/usr/lib/systemd/system-generators/vhd-login
# A shorter text turns up on any disk by chance.
readonly SHORTEST_SEARCHED_SECRET=6
declare -A SECRETS=()

fail() {
    echo "$*"
    exit 1
}

announce() {
    printf '\nvhd-begin %s\n' "$1"
}

# Secrets leave their files before any step starts, and are not exported.
take_secrets() {
    local file name value
    for file in /dev/shm/vhd-secret-*; do
        name=${file##*/vhd-secret-}
        value=$(cut -d: -f2 "$file" | base64 -d && echo .)
        rm -f "$file"
        [[ $value != . ]] || fail "the secret $name is empty"
        SECRETS[$name]=${value%.}
    done
}

# Packer cannot tell a reboot from a crash, so each segment checks that the last one finished.
begin_segment() {
    mkdir -p "$STAGING/out"
    if (($1 > 0)) && [[ $(<"$STAGING/finished") != $(($1 - 1)) ]]; then
        fail "the connection was lost before the last step finished"
    fi
    SEGMENT=$1
    echo none >"$STAGING/finished"
}

finish_segment() {
    if [[ -n ${SEGMENT:-} && -d $STAGING ]]; then
        echo "$SEGMENT" >"$STAGING/finished"
    fi
}

wait_for_cloud_init() {
    local status=0
    command -v cloud-init >/dev/null && [[ ! -e $LOGIN_GENERATOR ]] || return 0
    [[ -e /run/cloud-init/result.json ]] && grep -q '"errors": \[\]' /run/cloud-init/result.json && return 0
    timeout "$CLOUD_INIT_SECONDS" cloud-init status --wait >/dev/null || status=$?
    case $status in
    0 | 2) ;; # 2 is "done, with warnings"
    124) fail "cloud-init did not finish in $CLOUD_INIT_SECONDS seconds" ;;
    *) fail "cloud-init failed: $(cloud-init status --long)" ;;
    esac
}

# A large archive reaches a QEMU guest as a drive, whose serial number comes from its name.
unpack() {
    local name=vhd-$1.tar archive serial
    archive=/var/tmp/$name
    if [[ ! -e $archive ]]; then
        serial=$(printf %s "$name" | sha256sum)
        archive=/dev/$(grep -lsx "${serial:0:20}" /sys/block/vd*/serial | cut -d/ -f4) ||
            fail "the archive of stage $1 did not arrive"
    fi
    tar --extract --touch --same-permissions --file "$archive" --directory /
    rm -f "/var/tmp/$name"
}

run_script() (
    local folder=$1 minutes=0 names=() name shared own first_line interpreter=() status=0
    mapfile -d '' shared <"$STAGING/env"
    mapfile -d '' own <"$folder/env"
    if [[ -e $folder/secrets ]]; then
        read -ra names <<<"$(<"$folder/secrets")"
        minutes=$(<"$folder/minutes")
    fi
    read -r first_line <"$folder/script" || true
    [[ $first_line == '#!'* ]] || interpreter=(bash -e)
    for name in "${names[@]}"; do
        [[ -e $STAGING/first-secret ]] || touch -d '1 second ago' "$STAGING/first-secret"
        export "$name=${SECRETS[$name]}"
    done
    timeout --verbose --kill-after 30 "${minutes}m" \
        env -- "${shared[@]}" "${own[@]}" "${interpreter[@]}" "$folder/script" || status=$?
    ((status == 0)) || printf '\nexited with status %d\n' "$status"
    return "$status"
)

set_aside() {
    install -m 0644 -T "$(<"$STAGING/steps/$1/path")" "$STAGING/out/step-$1"
}

# Killing sshd ends this connection at once, and keeps the next off the old boot.
reboot_now() {
    cp /proc/sys/kernel/random/boot_id "$STAGING/old-boot"
    # A QEMU guest needs nothing more from cloud-init, which a step may have pointed at Azure.
    if [[ -d ${CLOUD_INIT_OFF%/*} && ! -e $CLOUD_INIT_OFF ]] && grep -qsx vhd-build /sys/class/dmi/id/product_name; then
        echo vhd >"$CLOUD_INIT_OFF"
    fi
    finish_segment
    trap '' HUP TERM PIPE
    systemctl --no-block reboot
    pkill -KILL '^sshd'
    exit 0
}

require_new_boot() {
    [[ -e $STAGING/old-boot ]] || return 0
    if [[ $(<"$STAGING/old-boot") == "$(</proc/sys/kernel/random/boot_id)" ]]; then
        pkill -KILL '^sshd'
        fail "the guest has not rebooted yet"
    fi
    if grep -qsx vhd "$CLOUD_INIT_OFF"; then
        rm "$CLOUD_INIT_OFF"
    else
        wait_for_cloud_init
    fi
    rm -f "$STAGING/old-boot"
}

# Its longest line: the others may be common text, such as a certificate's header.
searchable_part() {
    local line longest=
    while IFS= read -r line; do
        ((${#line} <= ${#longest})) || longest=$line
    done <<<"$1"
    printf '%s' "${longest%$'\r'}"
}

refuse_leaked_secrets() {
    local name text found mounts changed=/dev/shm/vhd-changed-files
    [[ -e $STAGING/first-secret ]] || return 0
    mapfile -t mounts < <(findmnt --list --noheadings --output TARGET --types ext4,xfs,btrfs,vfat)
    find / "${mounts[@]}" -xdev -ignore_readdir_race -path "$STAGING" -prune -o \
        -type f -cnewer "$STAGING/first-secret" -print0 | sort -zu >"$changed"
    for name in "${!SECRETS[@]}"; do
        text=$(searchable_part "${SECRETS[$name]}")
        if ((${#text} < SHORTEST_SEARCHED_SECRET)); then
            echo "vhd-warning the secret $name is too short to search the disk for"
            continue
        fi
        found=$(search_files "$text" <"$changed")
        [[ -z $found ]] || fail "the secret $name is on the disk, in: $found"
    done
    rm "$changed"
}

# The text reaches grep through a pipe, never a command line.
search_files() {
    local batch
    while mapfile -d '' -n 500 batch && ((${#batch[@]} > 0)); do
        LC_ALL=C grep -lsF -f <(printf '%s\n' "$1") -- "${batch[@]}" || true
    done
}

seal() {
    refuse_leaked_secrets
    rm -rf "$STAGING"
    sync
    echo vhd-sealed
}

# Readies a local guest for power-off. Trimming drops deleted files' blocks from the disk file.
park() {
    local mount
    [[ ! -e $LOGIN_GENERATOR ]] || rm "$LOGIN_GENERATOR"
    sync
    for mount in $(findmnt --list --noheadings --output TARGET --types ext4,xfs --options rw); do
        [[ ! -d $mount ]] || fstrim "$mount" 2>/dev/null || true
    done
    systemd-run --quiet --unit vhd-power-off --path-property PathExists=/dev/shm/vhd-power-off \
        systemctl poweroff
}

main() {
    local operation name
    rm -f -- "$0"
    # A failed guest is switched off hard, and its disk kept for `vhd shell`.
    trap '(($? == 0)) || sync' EXIT
    take_secrets
    for operation in "$@"; do
        name=${operation#*:}
        [[ $operation == begin:* || $operation == rebooted ]] || announce "$operation"
        case $operation in
        begin:*) begin_segment "$name" ;;
        boot) wait_for_cloud_init ;;
        unpack:*) unpack "$name" ;;
        step:*) run_script "$STAGING/steps/$name" ;;
        download:*) set_aside "$name" ;;
        reboot:*) reboot_now ;;
        reboot-if-required:*) [[ ! -e /run/reboot-required ]] || reboot_now ;;
        rebooted) require_new_boot ;;
        record) run_script "$STAGING/record" ;;
        seal) seal ;;
        park) park ;;
        *) fail "unknown operation $operation" ;;
        esac
    done
    finish_segment
}

main "$@"
