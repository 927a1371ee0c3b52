# shellcheck shell=bash
# The first phase of provisioning. Runs on a node, or in a bake.
# What it writes may be captured and used weeks later, so it reads only the config's `base`.

# shellcheck source-path=SCRIPTDIR
source "${BASH_SOURCE[0]%/*}/settings.sh"

# For images that kubeadm runs on, whose users add settings by dropping files there.
# shellcheck disable=SC2034
CONTAINERD_IMPORTS='imports = ["/etc/containerd/conf.d/*.toml"]'
PARALLEL_PULLS=4

basePrep() {
    local mirrors
    read_lines mirrors mirrors
    select_kubelet "${SETTINGS[kubernetes_version]}"
    prepare_network "${SETTINGS[network_plugin]}"
    trust_certificates "${SETTINGS[cas]}"
    configure_mirrors "${mirrors[@]}"
    configure_containerd "${SETTINGS[network_plugin]}"
    pull_images
    run_hooks base-prep.d
}

# newest_matching VERSION PREFIX: `1.34` takes the highest 1.34.x, and `1.34.1` never takes 1.34.10.
newest_matching() {
    local path found=()
    for path in "$2$1"{,[.-]*}; do
        [[ ! -f $path ]] || found+=("$path")
    done
    if ((${#found[@]} < 2)); then echo "${found[*]}"; else printf '%s\n' "${found[@]}" | sort -V | tail -n 1; fi
}

select_kubelet() {
    local name program cached
    for name in kubelet kubectl; do
        program=$(newest_matching "$1" "$ROOT/opt/bin/$name-")
        if [[ -n $program ]]; then
            ln -sfn "$program" "$ROOT/opt/bin/$name"
        elif [[ $name == kubelet ]]; then
            cached=$(compgen -G "$ROOT/opt/bin/kubelet-*" || echo none)
            fail "$ERR_KUBELET_MISSING" "the image has no kubelet $1; it has: ${cached//$'\n'/ }"
        fi
    done
}

prepare_network() {
    local plugin
    # A bake in a container runs on its host's kernel.
    if [[ ! -d $ROOT/sys/module/overlay || ! -d $ROOT/sys/module/br_netfilter ]] && ! systemd-detect-virt --quiet --container; then
        modprobe --all overlay br_netfilter || fail "$ERR_MODULE_LOAD_FAILED" "cannot load overlay and br_netfilter"
    fi
    [[ $1 == bridge ]] || return 0
    for plugin in bridge host-local loopback portmap; do
        [[ -x $ROOT/opt/cni/bin/$plugin ]] || fail "$ERR_CNI_MISSING" "the image has no /opt/cni/bin/$plugin"
    done
}

trust_certificates() {
    local folder=$ROOT/etc/pki/ca-trust/source/anchors update=update-ca-trust index
    (($1 > 0)) || return 0
    if [[ ! -d $ROOT/etc/pki/ca-trust ]]; then
        folder=$ROOT/usr/local/share/ca-certificates update=update-ca-certificates
    fi
    read_settings
    for ((index = 0; index < $1; index++)); do
        printf '%s\n' "${SETTINGS[ca$index]}" | write_file 0644 "$folder/node-config-$index.crt"
    done
    "$update" || fail "$ERR_CA_UPDATE_FAILED" "$update failed"
}

# Each argument is `REGISTRY URL`. containerd adds `/v2` to a path, unless it is told that the path has it.
configure_mirrors() {
    local mirror has_api_path
    for mirror in "$@"; do
        has_api_path=false
        [[ ! $mirror =~ ://[^/]+(/.*)?/v2/[^/] ]] || has_api_path=true
        printf '[host."%s"]\ncapabilities = ["pull", "resolve"]\noverride_path = %s\n' "${mirror#* }" "$has_api_path" |
            write_file 0644 "$ROOT/etc/containerd/certs.d/${mirror%% *}/hosts.toml"
    done
}

# configure_containerd NETWORK_PLUGIN [FIRST_LINE]
configure_containerd() {
    local version config sandbox_image cni_template=
    read -r _ _ version _ < <(containerd --version) || true
    case ${version#v} in
    1.[67].*) config=$(<"$HOME_DIR/containerd/config-1.toml") ;;
    2.*) config=$(<"$HOME_DIR/containerd/config-2.toml") ;;
    *) fail "$ERR_CONTAINERD_UNSUPPORTED" "containerd is '$version', and not 1.6, 1.7 or 2.x" ;;
    esac
    sandbox_image=$(<"$HOME_DIR/sandbox-image")
    [[ $1 != bridge ]] || cni_template=/opt/azure/containers/containerd/bridge.conflist.template
    config=${2:+$2$'\n'}${config//@SANDBOX_IMAGE@/$sandbox_image}
    write_file 0644 "$ROOT/etc/containerd/config.toml" <<<"${config//@CNI_TEMPLATE@/$cni_template}"
    systemctl restart containerd || fail "$ERR_SERVICE_START_FAILED" "containerd did not start"
}

# pull_image UNTIL ARGUMENT...: UNTIL is a value of SECONDS, or 0 for no limit.
pull_image() {
    local left=$(($1 ? $1 - SECONDS : 0))
    ((left > 0 || $1 == 0)) || return
    timeout --foreground "$left" ctr --namespace k8s.io images pull --hosts-dir "$ROOT/etc/containerd/certs.d" "${@:2}" >/dev/null || return
    file_by_digest "${!#}"
}

# A pod may ask by the digest, and the CRI finds only what is filed.
file_by_digest() {
    local digest repository=${1%@*}
    [[ ${repository##*/} != *:* ]] || repository=${repository%:*}
    digest=$(ctr --namespace k8s.io images list | awk -v name="$1" '$1 == name { print $3 }') || return
    [[ $1 == "$repository@$digest" ]] || ctr --namespace k8s.io images tag --force "$1" "$repository@$digest" >/dev/null
}

# A node does without one that it cannot get, since kubelet pulls it when a pod needs it. A bake does not.
pull_images() {
    local images index next=0 pulls=() options=() limit=0
    read_lines images images
    ((${#images[@]} > 0)) || return 0
    [[ ${PROVISION_MODE:-} == bake ]] || limit=$((SECONDS + SETTINGS[pull_seconds]))
    # Otherwise containerd 2 has its daemon pull, which lacks the proxy of a bake.
    [[ $(ctr images pull --help) != *--local* ]] || options=(--local)
    for index in "${!images[@]}"; do
        for (( ; next < ${#images[@]} && next < index + PARALLEL_PULLS; next++)); do
            pull_image "$limit" "${options[@]}" "${images[next]}" &
            pulls+=($!)
        done
        wait "${pulls[index]}" && continue
        [[ ${PROVISION_MODE:-} != bake ]] || fail "$ERR_IMAGE_PULL_FAILED" "cannot pull ${images[index]}"
        log "warning: cannot pull ${images[index]}"
    done
}
