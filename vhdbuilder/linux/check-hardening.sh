#!/bin/bash
# Checks the hardening that is in force on a booted Linux image. Run as root; never stays on a node.
set -uo pipefail
shopt -s nullglob
status=0

# report NAME FINDINGS
report() {
    if [[ -z $2 ]]; then
        echo "ok $1"
    else
        echo "not ok $1: ${2//$'\n'/, }"
        status=1
    fi
}

# sshd_settings USER [OPTION...], with the host key ./key: sshd needs one, and may not have made its
# own yet. It also remarks on FIPS mode and on old options, which is no fault.
sshd_settings() {
    local ask=("$(command -v sshd)" -T -h "$PWD/key" -C "user=$1,host=localhost,addr=127.0.0.1" "${@:2}")
    "${ask[@]}" 2>/dev/null || { echo "sshd rejects its configuration: $("${ask[@]}" 2>&1)" >&2 && return 1; }
}

# What sshd makes of the drop-in alone, against what it makes of all its files, so that names and
# values are in its own spelling. A `Match` can make an exception of any user.
sshd_differences() (
    local drop_in=/etc/ssh/sshd_config.d/10-hardening.conf scratch user
    scratch=$(mktemp -d) || return
    trap 'rm -r "$scratch"' EXIT
    cd "$scratch" || return
    mkdir -p /run/sshd
    ssh-keygen -q -t ecdsa -N '' -f key
    sshd_settings root -f /dev/null >defaults || return
    while read -r user; do
        sshd_settings "$user" -f "$drop_in" >wanted && sshd_settings "$user" >actual || return
        awk -F '[ \t=]+' -v user="$user" '
            { sub(/^[ \t]+/, ""); key = tolower($1); value = substr($0, length($1) + 2) }
            FILENAME == ARGV[1] { named[key]; next }
            FILENAME == "defaults" { usual[key, value]; next }
            FILENAME == "actual" { has[key, value]; actual[key] = value; next }
            (key in named || !((key, value) in usual)) && key != "hostkey" && !((key, value) in has) {
                print key " is " actual[key] " for " user " and not " value
            }' "$drop_in" defaults actual wanted | grep . && return
    done < <(awk -F: '$7 !~ /(nologin|false|sync)$/ { print $1 }' /etc/passwd)
)

# sysctl_settings FILE: as sysctl.d(5) has it. Prints `PATH REQUIRED VALUE`, and a pattern's matches.
sysctl_settings() {
    local key value path required
    local -A named=() matched=()
    while IFS='=' read -r key value || [[ -n $key ]]; do
        key=${key//[[:space:]]/} required=true
        [[ -n $key && $key != [\#\;]* ]] || continue
        [[ $key != -* ]] || key=${key#-} required=false
        [[ ${key%%.*} == */* ]] || key=$(tr ./ /. <<<"$key")
        if [[ $key != *[*?[]* ]]; then
            named[/proc/sys/${key#/}]=${value:+$required $value}
        else
            for path in /proc/sys/${key#/}; do matched[$path]="$required $value"; done
        fi
    done <"$1"
    for path in "${!named[@]}"; do matched[$path]=${named[$path]}; done
    for path in "${!matched[@]}"; do echo "$path ${matched[$path]}"; done | sort
}

sysctl_differences() {
    local words actual key
    while read -ra words; do
        ((${#words[@]} > 2)) || continue
        actual=(absent) key=${words[0]#/proc/sys/}
        if [[ -e ${words[0]} ]]; then
            read -ra actual <<<"$(<"${words[0]}")"
        elif [[ ${words[1]} == false ]]; then
            continue
        fi
        [[ ${actual[*]} == "${words[*]:2}" ]] || echo "${key//\//.} is ${actual[*]}, not ${words[*]:2}"
    done < <(sysctl_settings "$1")
}

# report_sysctl NAME FILE
report_sysctl() {
    if [[ -n ${VHD_NATIVE:-} ]]; then echo "skip $1: $VHD_NATIVE"; else report "$1" "$(sysctl_differences "$2" 2>&1)"; fi
}

# too_open FORBIDDEN_BITS PATH...: of a link, what it leads to.
too_open() {
    find -H "${@:2}" -maxdepth 0 ! -type l \( -perm "/$1" -o ! -user root \) -printf '%p is %m %u\n' 2>/dev/null
}

open_files() {
    local secrets=(/etc/{shadow,gshadow}{,-} /etc/ssh/ssh_host_*_key)
    too_open 077 /root /etc/ssh/sshd_config /etc/crontab /etc/cron.{d,hourly,daily,weekly,monthly}
    too_open 037 "${secrets[@]}"
    find -H "${secrets[@]}" -maxdepth 0 ! -type l -perm -040 -printf '%p is readable by the group %g\n' 2>/dev/null |
        grep -vE ' (root|shadow|ssh_keys)$'
    too_open 033 /etc/{passwd,group}{,-}
    find /etc/ -xdev ! -type l -perm -0002 -printf '%p is writable by all\n'
}

is_strict_umask() {
    [[ $1 =~ ^[0-7]+$ ]] && (((8#$1 & 8#027) == 8#027))
}

# A profile may treat root apart, as Azure Linux's does, and may print what it likes.
loose_umask() {
    local user actual become=()
    for user in root nobody; do
        [[ $user == root ]] || { command -v sudo >/dev/null && become=(sudo -H -u "$user"); } || continue
        actual=$(cd / && "${become[@]}" bash -c 'umask 022 && exec bash --login -c "echo; umask -p"' 2>/dev/null |
            sed -n 's/^umask //p' | tail -n 1)
        is_strict_umask "$actual" || echo "a login shell of $user has umask ${actual:-unknown}"
    done
    actual=$(awk '$1 == "UMASK" { gsub(/"/, ""); last = $2 } END { print last }' /etc/login.defs)
    is_strict_umask "$actual" || echo "/etc/login.defs has UMASK ${actual:-unset}"
}

# A password works only if its field is empty or has a form of crypt(5). `passwd -S` knows only `!`
# and `*` as locks, and says that Azure Linux's stock accounts, which have `x`, have passwords.
usable_passwords() {
    awk -F: 'NF < 2 || /^[#+-]/ { next }
        $2 == "" { print $1 " can log in without a password" }
        $2 ~ /^\$[^$]+\$./ || ($2 ~ "^_?[./0-9A-Za-z]+$" && length($2) >= 13) { print $1 " can log in with a password" }
    ' /etc/passwd /etc/shadow
}

report hardening-sshd "$(sshd_differences 2>&1)"
report_sysctl hardening-sysctl /etc/sysctl.d/99-zz-hardening.conf
report hardening-file-modes "$(open_files 2>&1)"
report hardening-umask "$(loose_umask 2>&1)"
report hardening-no-passwords "$(usable_passwords 2>&1)"
report_sysctl kubernetes-sysctl /etc/sysctl.d/60-kubernetes.conf
exit "$status"
