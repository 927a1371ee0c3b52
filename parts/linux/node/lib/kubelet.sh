# shellcheck shell=bash
# What a node config gives kubelet, whichever way the node joins. Runs on a node.

# shellcheck source-path=SCRIPTDIR
source "${BASH_SOURCE[0]%/*}/settings.sh"

KUBERNETES_DIR=$ROOT/etc/kubernetes
KUBELET_DIR=$ROOT/var/lib/kubelet

# The secret goes from the environment to the file, and is on no command line.
configure_azure() {
    local acr provider
    read_settings
    acr=${SETTINGS[acr]}
    [[ $acr != null ]] || return 0
    jq '.azure.cloud_config | if .aadClientId then .aadClientSecret = env.NODE_CLIENT_SECRET else . end
        | if .aadClientId and (.aadClientSecret // "") == "" then "NODE_CLIENT_SECRET is not set\n" | halt_error else . end' \
        "$NODE_CONFIG" | write_file 0600 "$KUBERNETES_DIR/azure.json" ||
        fail "$ERR_CONFIG_INVALID" "cannot write azure.json"
    [[ $acr == true ]] || return 0
    provider=$(printf '%s\n' "$ROOT"/opt/bin/azure-acr-credential-provider-* | sort -V | tail -n 1)
    [[ -x $provider ]] || fail "$ERR_CREDENTIAL_PROVIDER_MISSING" "the image has no credential provider for ACR"
    mkdir -p "$KUBELET_DIR/credential-provider"
    ln -sfn "$provider" "$KUBELET_DIR/credential-provider/acr-credential-provider"
}

# write_kubelet_environment VARIABLE: the flags under that name, and the settings of before_kubelet.sh.
write_kubelet_environment() {
    read_settings
    printf '%s\n' "$1=--hostname-override=$NODE_NAME${SETTINGS[kubelet_flags]:+ ${SETTINGS[kubelet_flags]}}" \
        ${SETTINGS[kubelet_variables]:+"${SETTINGS[kubelet_variables]}"} | write_file 0644 "$ROOT/etc/default/kubelet"
}
