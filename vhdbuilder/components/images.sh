# shellcheck shell=bash
# Puts container images into containerd. Build time only.

# shellcheck source=vhdbuilder/components/item.sh
source "${BASH_SOURCE[0]%/*}/item.sh"

readonly SANDBOX_IMAGE=/opt/azure/containers/sandbox-image
# Unpacking doubles an image's size on the disk; containerd unpacks a larger one at first use.
readonly LARGEST_UNPACKED_IMAGE=$((200 << 20))
readonly PARALLEL_PULLS=4

images() {
    ctr --namespace k8s.io images "$@"
}

# containerd files an image that has a digest in its name without the tag.
image_name() {
    local name=${ITEM[reference]}
    [[ ! $name =~ ^(.*):[^/:@]+(@sha256:.*)$ ]] || name=${BASH_REMATCH[1]}${BASH_REMATCH[2]}
    echo "$name"
}

# other_names NAME DIGEST: a pod may ask by the tag or by the digest, and the CRI finds only what is filed.
other_names() {
    local tagged=${ITEM[reference]%@*}
    if [[ $1 != *@* ]]; then
        echo "${1%:*}@$2"
    elif [[ ${tagged##*/} == *:* ]] && ! images list --quiet | grep -xF "$tagged" >/dev/null; then
        echo "$tagged"
    fi
}

# Pulls into the OCI layout DIR: containerd then needs no proxy, mirror or login.
pull_layout() {
    local layout=$1 platform
    registry_pull "$layout/blobs/sha256" "${ITEM[sha256]}"
    platform=$(jq --raw-output '"\(.os)/\(.architecture)"' \
        "$layout/blobs/sha256/$(jq --raw-output '.config.digest[7:]' "$MANIFEST")")
    [[ $platform == "linux/$VHD_ARCH" ]] || fail "$SOURCE is for $platform"
    echo '{"imageLayoutVersion":"1.0.0"}' >"$layout/oci-layout"
    jq --arg name "$(image_name)" --arg digest "sha256:${TOP##*/}" --argjson size "$(stat --format %s "$TOP")" '
        (.mediaType // "application/vnd.oci.image.\(if .manifests then "index" else "manifest" end).v1+json") as $type |
        {schemaVersion: 2, manifests: [
            {mediaType: $type, $digest, $size, annotations: {"io.containerd.image.name": $name}}]}
    ' "$TOP" >"$layout/index.json"
}

# obtain_image ENTRY DIR
obtain_image() {
    take "$1"
    if [[ -n ${ITEM[file]:-} ]]; then obtain_upload "$2"; else pull_layout "$2"; fi
}

# place_image DIR
place_image() {
    local name digest other others options=("${IMPORT_OPTIONS[@]}")
    name=$(image_name)
    if [[ -n ${ITEM[file]:-} ]]; then
        images import "${options[@]}" "$1/${ITEM[file_name]}"
    else
        (($(du --summarize --bytes "$1" | cut -f1) < LARGEST_UNPACKED_IMAGE)) || options+=(--no-unpack)
        tar --create --directory "$1" oci-layout index.json blobs | images import "${options[@]}" -
    fi
    rm -r "$1"
    digest=$(images list | awk -v name="$name" '$1 == name { print $3 }')
    [[ -n $digest ]] || fail "containerd has no $name for linux/$VHD_ARCH after the import"
    note image "$name" "$digest"
    mapfile -t others < <(other_names "$name" "$digest")
    ((${#others[@]} == 0)) || images tag --force "$name" "${others[@]}" >/dev/null
    [[ ${ITEM[pinned]} == true ]] || return 0
    for other in "$name" "${others[@]}"; do
        images label "$other" io.cri-containerd.pinned=pinned >/dev/null
    done
    [[ $(ctr --version) != *[\ v]1.6.* ]] ||
        echo "vhd-warning containerd 1.6 may not tell kubelet that $name is pinned, so a node with a full disk may delete it and pull it again"
    [[ ${ITEM[name]} == pause ]] || return 0
    mkdir -p "${SANDBOX_IMAGE%/*}"
    echo "$name" >"$SANDBOX_IMAGE"
}

# Pulls run ahead, but imports keep the list's order: containerd numbers snapshots as it makes them.
place_images() {
    local entries=("$@") index next=0 pulls=()
    (($# > 0)) || return 0
    # A policy-rc.d can leave the base's version running.
    systemctl restart containerd
    IMPORT_OPTIONS=(--platform "linux/$VHD_ARCH")
    [[ $(images import --help) != *--local* ]] || IMPORT_OPTIONS+=(--local)
    # overlayfs's snapshots would not survive in an OCI layer.
    [[ ${VHD_PLATFORM:-} != container ]] || IMPORT_OPTIONS+=(--no-unpack)
    for index in "${!entries[@]}"; do
        for (( ; next < $# && next < index + PARALLEL_PULLS; next++)); do
            obtain_image "${entries[next]}" "$WORK/image-$next" &
            pulls+=($!)
        done
        wait "${pulls[index]}"
        take "${entries[index]}"
        place_image "$WORK/image-$index"
    done
}
