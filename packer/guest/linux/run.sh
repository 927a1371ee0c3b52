#!/bin/bash
# Runs the operations that it is given, in order. Build time only, as root, on every builder.
# Lines that start with `vhd-begin` and `vhd-sealed` tell the host how far it has come.
set -euo pipefail
shopt -s nullglob
exec 2>&1 </dev/null
umask 022
cd /
export HOME=/root
# Nobody can answer a package's question, and a mapped file wins over a package's own. The first
# two of DPKG_FORCE are dpkg's defaults, which the variable replaces.
export DEBIAN_FRONTEND=noninteractive
export DPKG_FORCE=security-mac,downgrade,confold

readonly STAGING=/var/lib/vhd-build
readonly CLOUD_INIT_SECONDS=900
readonly LAST_WORDS_SECONDS=2
# trace.sh writes it.
readonly PLACES=/run/vhd-failed-at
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
# A reboot empties a /var/tmp that is in memory.
begin_segment() {
    local archive
    mkdir -p "$STAGING/out"
    for archive in /var/tmp/vhd-*.tar; do
        mv "$archive" "$STAGING/"
    done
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
    archive=$STAGING/$name
    if [[ ! -e $archive ]]; then
        serial=$(printf %s "$name" | sha256sum)
        archive=/dev/$(grep -lsx "${serial:0:20}" /sys/block/vd*/serial | cut -d/ -f4) ||
            fail "the archive of stage $1 did not arrive"
    fi
    tar --extract --touch --same-permissions --no-overwrite-dir --keep-directory-symlink \
        --file "$archive" --directory /
    rm -f "$STAGING/$name"
}

# relay NAME COMMAND...: passes on what COMMAND prints, and what its `tee` or the like still has to
# say. What stays in the background holds this pipe open, and not the connection.
relay() {
    local end=vhd-end-$RANDOM$RANDOM pipe=/run/vhd-output copying status=0
    mkfifo -m 0600 "$pipe"
    exec {copying}< <(
        exec <"$pipe"
        LC_ALL=C sed -n -e "/$end/ { s///; w /dev/stderr" -e 'q; }' -e 'w /dev/stderr'
        echo >&2
        if read -r -t 1 -N 1 || (($? > 128)); then
            echo "vhd-warning step \`$1\` left a process running, which the build does not wait for" >&2
        fi
        exec cat &>/dev/null
    )
    "${@:2}" &>"$pipe" {copying}<&- || status=$?
    if read -r -t "$LAST_WORDS_SECONDS" -u "$copying" || (($? > 128)); then
        echo "$end" 1<>"$pipe"
        read -r -u "$copying" || true
    fi
    rm -f "$pipe"
    return "$status"
}

# judge COMMAND...: a check also fails by a line `not ok`. Those come last, to be among the last lines.
judge() {
    local said=/dev/shm/vhd-check status=0
    "$@" &>"$said" || status=$?
    grep -av '^not ok' "$said" || true
    ! grep -a '^not ok' "$said" || status=$((status ? status : 1))
    rm -f "$said"
    return "$status"
}

# The script is given to its interpreter, since /var may be mounted `noexec`.
run_script() (
    local folder=$1 minutes=0 names=() name shared own first_line program option status=0
    local interpreter=(bash -e) started=$SECONDS around=()
    mapfile -d '' shared <"$STAGING/env"
    mapfile -d '' own <"$folder/env"
    if [[ -e $folder/secrets ]]; then
        read -ra names <"$folder/secrets" || true
        minutes=$(<"$folder/minutes")
    fi
    read -r first_line <"$folder/script" || true
    if [[ $first_line == '#!'* ]]; then
        read -r program option <<<"${first_line#'#!'}"
        interpreter=("$program" ${option:+"$option"})
    fi
    for name in "${names[@]}"; do
        [[ -n ${SECRETS[$name]:-} ]] || fail "the step needs the secret $name, which \`vhd shell\` gives with --secrets"
        [[ -e $STAGING/first-secret ]] || touch -d '1 second ago' "$STAGING/first-secret"
        export "$name=${SECRETS[$name]}"
    done
    # trace.sh would change what a script's own trap on ERR sees.
    if [[ ${interpreter[*]} =~ (^|[/\ ])bash( |$) ]] && ! grep -qw ERR "$folder/script"; then
        shared+=("BASH_ENV=$STAGING/trace.sh")
    fi
    ! grep -qzx VHD_IN_BUILD=true "$folder/env" || around=(judge)
    rm -f "$PLACES"
    relay "${folder##*/}" "${around[@]}" timeout --kill-after 30 "${minutes}m" \
        env -- "${shared[@]}" "${own[@]}" "${interpreter[@]}" "$folder/script" || status=$?
    ((status == 0)) || [[ ! -e $PLACES ]] || cat "$PLACES"
    if ((status != 0 && minutes > 0 && SECONDS - started >= minutes * 60)); then
        echo "timed out after $minutes minutes"
    elif ((status > 128 && status < 160)); then
        echo "exited with status $status, as a program does that is killed by SIG$(kill -l "$status")"
    elif ((status != 0)); then
        echo "exited with status $status"
    fi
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

# The last of its longest lines, and of a private key if it has one: the others may be common
# text. A here-string would put the secret in a file.
searchable_part() {
    local text=$1 edge='PRIVATE KEY-----' line longest=
    [[ $text != *"$edge"*"$edge"* ]] || { text=${text#*"$edge"} && text=${text%"$edge"*}; }
    while read -r line; do
        line=${line%$'\r'}
        ((${#line} < ${#longest})) || longest=$line
    done < <(printf '%s\n' "$text")
    printf '%s' "$longest"
}

# Patterns for `grep -E`: the text with any of its signs escaped, in hex, and inside base64,
# whose lines may break after any four characters.
spellings() {
    local LC_ALL=C text=$1 at sign code rest
    for ((at = 0; at < ${#text}; at++)); do
        sign=${text:at:1}
        printf -v code '%02x' "'$sign"
        case $sign in
        [A-Za-z0-9]) printf %s "$sign" && continue ;;
        ' ') sign='[ +]' ;;
        "'") sign="'(\\\\?''?)?" ;;
        [][\\.^\$*+?\(\)\{\}\|]) sign=\\$sign ;;
        esac
        printf '(\\\\*%s|(%%|\\\\+u00|\\\\x)(%s|%s)|&#?[[:alnum:]]+;)' "$sign" "$code" "${code^^}"
    done
    echo
    printf %s "$text" | od -An -v -tx1 | tr -d ' \n' | sed 'p; y/abcdef/ABCDEF/'
    echo
    for at in 0 1 2; do
        rest=${text:at}
        ((${#rest} >= 6)) || break
        printf %s "${rest:0:${#rest}/3*3}" | base64 -w0 |
            sed -E 's|....|&=|g; s|=$||; s|[+]|[-+]|g; s|/|[/_]|g; s|=|[[:space:]]*|g' && echo
    done
}

disk_mounts() {
    local mount
    findmnt --list --noheadings --output TARGET --types ext4,xfs,btrfs,vfat --options rw |
        while read -r mount; do
            [[ ! -d $mount ]] || echo "$mount"
        done
}

# Those that were deleted are still on the disk while a process holds them open.
list_changed() {
    local mounts mount file
    # An overlay hides the folder of the disk that holds its changes.
    mapfile -t mounts < <(disk_mounts && findmnt --list --noheadings --output TARGET --types overlay --options rw)
    find / "${mounts[@]}" -xdev -ignore_readdir_race -path "$STAGING" -prune -o \
        -cnewer "$STAGING/first-secret" -fprintf "$1/names" '%p %l\n' -type f -print0 | sort -zu >"$1/files"
    for mount in / "${mounts[@]}"; do
        stat --format %d "$mount"
    done >"$1/devices"
    while read -r mount file; do
        ! grep -qx "$mount" "$1/devices" || printf '%s\0' "$file"
    done < <(find -L /proc/[0-9]*/fd -maxdepth 1 -type f -links 0 -printf '%D %p\n' 2>/dev/null) >>"$1/files"
}

# The patterns reach grep through a pipe, never a command line.
search_files() {
    local batch file
    while mapfile -d '' -n 500 batch && ((${#batch[@]} > 0)); do
        LC_ALL=C grep -lszE -f <(printf '%s\n' "$1") -- "${batch[@]}" || true
    done | while IFS= read -r file; do
        [[ $file != /proc/* ]] || file=$(readlink "$file") || continue
        echo "$file"
    done
}

refuse_leaked_secrets() {
    local name text patterns found lists=/dev/shm/vhd-changed
    [[ -e $STAGING/first-secret ]] || return 0
    mkdir -m 0700 "$lists"
    list_changed "$lists"
    for name in "${!SECRETS[@]}"; do
        text=$(searchable_part "${SECRETS[$name]}")
        if ((${#text} < SHORTEST_SEARCHED_SECRET)); then
            echo "vhd-warning the secret $name is too short to search the disk for"
            continue
        fi
        patterns=$(spellings "$text")
        found=$(search_files "$patterns" <"$lists/files")
        [[ -z $found ]] || fail "the secret $name is on the disk, in: $found"
        found=$(LC_ALL=C grep -aE -f <(printf '%s\n' "$patterns") "$lists/names") || (($? == 1))
        [[ -z $found ]] || fail "the secret $name is on the disk, in the name of: $found"
    done
    rm -r "$lists"
}

# Plain `sync` reports no error. Trimming drops the blocks of deleted files from the disk.
flush() {
    local mount
    sync
    while read -r mount; do
        sync --file-system "$mount" || fail "not all that the guest wrote has reached its disk"
        [[ -z ${1:-} ]] || fstrim "$mount" 2>/dev/null || true
    done < <(disk_mounts)
}

warn_of_lost_files() {
    local path lost=()
    while read -r -d '' path; do
        [[ -e $path ]] || lost+=("$path")
    done <"$STAGING/lasting"
    ((${#lost[@]} == 0)) ||
        echo "vhd-warning a step has removed ${#lost[@]} of the mapped files, so \`vhd test\` fails unless they are \`transient\`: ${lost[*]:0:5}"
}

seal() {
    warn_of_lost_files
    refuse_leaked_secrets
    bash "$STAGING/size/size.sh" measure || true
    [[ ! -d $STAGING/vhd-clamp ]] || mv "$STAGING/vhd-clamp" /run/
    rm -rf "$STAGING"
    [[ ! -d /run/vhd-clamp ]] || bash /run/vhd-clamp/script
    flush "${SECRETS[*]:+trim}"
    echo vhd-sealed
}

# Readies a local guest for power-off.
park() {
    [[ ! -e $LOGIN_GENERATOR ]] || rm "$LOGIN_GENERATOR"
    flush trim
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
        record)
            run_script "$STAGING/record"
            bash "$STAGING/size/size.sh" claims || true
            ;;
        seal) seal ;;
        park) park ;;
        *) fail "unknown operation $operation" ;;
        esac
    done
    finish_segment
}

main "$@"
