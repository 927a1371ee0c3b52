#!/bin/bash
# Checks the hardening that is in force on a booted Linux image. Run as root; never stays on a node.
set -uo pipefail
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

# Each line of the drop-in, against what sshd makes of all its files.
sshd_differences() {
    local effective key value
    mkdir -p /run/sshd
    effective=$("$(command -v sshd)" -T) || echo "sshd rejects its configuration"
    while read -r key value; do
        [[ $key == [A-Z]* && $key != ChallengeResponseAuthentication ]] || continue
        grep -qixF "$key $value" <<<"$effective" || echo "$key is not $value"
    done </etc/ssh/sshd_config.d/10-hardening.conf
}

sysctl_differences() {
    local key value actual
    while IFS=' =' read -r key value; do
        [[ $key == [a-z]* ]] || continue
        read -r actual <"/proc/sys/${key//.//}" || actual=absent
        [[ $actual == "$value" ]] || echo "$key is $actual, not $value"
    done <"$1"
}

# too_open FORBIDDEN_BITS PATH...
too_open() {
    find "${@:2}" -maxdepth 0 ! -type l \( -perm "/$1" -o ! -user root \) -printf '%p is %m %u\n' 2>/dev/null
}

open_files() {
    too_open 077 /root /etc/ssh/sshd_config /etc/crontab /etc/cron.{d,hourly,daily,weekly,monthly}
    too_open 037 /etc/{shadow,gshadow}{,-} /etc/ssh/ssh_host_*_key
    too_open 033 /etc/{passwd,group}{,-}
    find /etc -xdev ! -type l -perm -0002 -printf '%p is writable by all\n'
}

loose_umask() {
    local actual
    actual=$(umask 022 && bash --login -c umask 2>/dev/null | tail -n1)
    [[ $actual == 00[27]7 ]] || echo "a login shell has umask $actual"
    grep -qE '^UMASK[[:space:]]+0[27]7' /etc/login.defs || echo "/etc/login.defs has a looser UMASK"
}

usable_passwords() {
    local user hash
    while IFS=: read -r user hash _; do
        [[ $hash == [\!*]* ]] || echo "$user can log in with a password"
    done </etc/shadow
}

report hardening-sshd "$(sshd_differences 2>&1)"
report hardening-sysctl "$(sysctl_differences /etc/sysctl.d/99-zz-hardening.conf 2>&1)"
report hardening-file-modes "$(open_files 2>&1)"
report hardening-umask "$(loose_umask 2>&1)"
report hardening-no-passwords "$(usable_passwords 2>&1)"
report kubernetes-sysctl "$(sysctl_differences /etc/sysctl.d/60-kubernetes.conf 2>&1)"
exit "$status"
