# shellcheck shell=bash
# Puts the scripts that came with custom data in place. Runs on a node.

# shellcheck source-path=SCRIPTDIR
source "${BASH_SOURCE[0]%/*}/common.sh"

apply_hotfix() {
    local archive=$HOME_DIR/hotfix.tar.gz fields wanted image path
    [[ $(<"$NODE_CONFIG") == *'"hotfix"'* ]] || return 0
    mapfile -t fields < <(jq -r '.hotfix // empty | "\(.sku) \(.image_version)", .sha256, .remove[]' "$NODE_CONFIG")
    ((${#fields[@]} > 0)) || return 0
    wanted=${fields[0]}
    image=$(jq -r '"\(.sku) \(.imageVersion)"' "$HOME_DIR/image-bom.json") ||
        fail "$ERR_HOTFIX_FAILED" "the image does not say its version"
    if [[ $image != "$wanted" ]]; then
        log "the hotfix is for $wanted, and this is $image: not applied"
        return 0
    fi
    [[ $(sha256sum <"$archive") == "${fields[1]}  -" ]] ||
        fail "$ERR_HOTFIX_FAILED" "$archive is not the hotfix that the node config names"
    log "applying the hotfix for $wanted"
    tar --extract --gzip --verbose --touch --same-permissions --file "$archive" --directory "$ROOT/" ||
        fail "$ERR_HOTFIX_FAILED" "cannot unpack $archive"
    for path in "${fields[@]:2}"; do
        rm -fv "$ROOT$path" || fail "$ERR_HOTFIX_FAILED" "cannot remove $path"
    done
    systemctl daemon-reload || fail "$ERR_HOTFIX_FAILED" "systemd did not reload its units"
    bash -n "$HOME_DIR/provision_start.sh" || fail "$ERR_HOTFIX_FAILED" "the hotfix breaks provision_start.sh"
    : >"$STATE/hotfixed"
}
