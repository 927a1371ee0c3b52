# shellcheck shell=bash
# Talks to Ubuntu Pro, whose servers fail often. Build time only; mapped to lib/pro.sh.

# shellcheck source=vhdbuilder/linux/lib/patiently.sh
source "${BASH_SOURCE[0]%/*}/patiently.sh"

readonly PRO_TRIES=30
# A wrong or expired token is none of these.
readonly PRO_PASSING_FAULTS='Error connecting|Failed to connect|Failed to attach machine|Operation in progress|APT (update|install) failed'

# pro_once DONE_TEXT ARGUMENT...
# A call can take effect and then fail. Its repeat fails too, with DONE_TEXT.
pro_once() {
    local output status=0
    output=$(LC_ALL=C pro "${@:2}" 2>&1) || status=$?
    echo "$output"
    [[ $output == *"$1"* ]] || return "$status"
}

# The token travels through a pipe, as YAML: any user can read a command line.
pro_attach_once() {
    pro_once 'already attached' attach --no-auto-enable \
        --attach-config <(printf "token: '%s'\n" "${1//\'/\'\'}")
}

# pro_attach TOKEN
pro_attach() {
    patiently "$PRO_TRIES" "$PRO_PASSING_FAULTS" pro_attach_once "$1"
}

# pro_enable SERVICE
pro_enable() {
    patiently "$PRO_TRIES" "$PRO_PASSING_FAULTS" pro_once 'already enabled' enable --assume-yes "$1"
}
