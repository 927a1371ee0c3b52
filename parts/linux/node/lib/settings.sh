# shellcheck shell=bash
# Reads the node config. Runs on a node, or in a bake.

# shellcheck source-path=SCRIPTDIR
source "${BASH_SOURCE[0]%/*}/common.sh"

CLIENT_CERTIFICATE=$ROOT/var/lib/kubelet/pki/kubelet-client-current.pem
declare -gA SETTINGS

# Fills SETTINGS with what settings.jq names. jq is slow to start, so it runs again only if a hook has changed its inputs.
read_settings() {
    local text baked='' name value resolver=/run/systemd/resolve/resolv.conf
    IFS= read -r -d '' text <"$NODE_CONFIG" || true
    # The stub's address, 127.0.0.53, means nothing in a pod.
    [[ -e $ROOT$resolver ]] || resolver=/etc/resolv.conf
    [[ -z ${SETTINGS[format]:-} || $resolver$text != "${SETTINGS[inputs]:-}" ]] || return 0
    [[ ! -f $BAKED_SETTINGS ]] || IFS= read -r -d '' baked <"$BAKED_SETTINGS" || true
    SETTINGS=([inputs]=$resolver$text)
    while IFS= read -r -d '' name && IFS= read -r -d '' value; do
        SETTINGS[$name]=$value
    done < <(jq --join-output --from-file "$HOME_DIR/lib/settings.jq" --arg resolver "$resolver" \
        --arg certificate "$CLIENT_CERTIFICATE" --rawfile baked <(printf %s "$baked") "$NODE_CONFIG")
    [[ ${SETTINGS[format]:-} == [123] ]] || fail "$ERR_CONFIG_INVALID" "this image reads only formats 1 to 3 of $NODE_CONFIG"
}

# read_lines ARRAY SETTING
read_lines() {
    read_settings
    mapfile -t "$1" < <(printf %s "${SETTINGS[$2]}")
}
