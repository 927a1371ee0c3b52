# shellcheck shell=bash
# A pool with what companies give theirs: CAs, mirrors, and images from a registry on loopback. Sourced by run.sh.

start_registry() {
    jq --null-input --arg folder "$WORK/registry" \
        '{version: "0.1", http: {addr: "127.0.0.1:0"}, storage: {filesystem: {rootdirectory: $folder}}}' >"$WORK/registry.yml"
    docker-registry serve "$WORK/registry.yml" &>"$WORK/registry.log" &
    until REGISTRY=$(grep -oP 'listening on \K[0-9.:]+' "$WORK/registry.log"); do
        kill -0 $!
        sleep 0.1
    done
}

# push_image NAME PROGRAM: an image of that one program.
push_image() {
    local layout=$WORK/image-$1 api=http://$REGISTRY/v2/$1 blob place manifest curl=(curl --silent --show-error --fail --noproxy '*')
    umoci init --layout "$layout"
    umoci new --image "$layout"
    umoci insert --image "$layout" "$(realpath "$2")" /program
    umoci gc --layout "$layout"
    for blob in "$layout"/blobs/sha256/*; do
        place=$("${curl[@]}" --request POST --write-out '%header{location}' "$api/blobs/uploads/")
        "${curl[@]}" --upload-file "$blob" "$place&digest=sha256:${blob##*/}"
    done
    manifest=$(jq --raw-output '.manifests[0].digest[7:]' "$layout/index.json")
    "${curl[@]}" --upload-file "$layout/blobs/sha256/$manifest" \
        --header 'Content-Type: application/vnd.oci.image.manifest.v1+json' "$api/manifests/1"
}

# In the workspace at hand. The programs stand for those of a network plugin and an agent.
make_pool() {
    local name
    start_registry
    push_image network "$(command -v kubectl)"
    push_image agent "$(command -v etcd)"
    for name in root issuing proxy; do
        quietly openssl req -x509 -newkey rsa:2048 -nodes -keyout /dev/null -subj "/CN=$name" -out "$name.pem"
    done
    sed -i "/^allow = /s/\[/[\"$REGISTRY\", /" vhdbuilder/components.toml
    cat >pool.toml <<END
format = 1
timeout_minutes = 30
[base]
kubernetes_version = "1.34"
trusted_cas = ["root.pem", "issuing.pem", "proxy.pem"]
registry_mirrors = { "docker.io" = "http://$REGISTRY", "registry.example.com" = "http://$REGISTRY" }
images = ["registry.example.com/network:1", "registry.example.com/agent:1"]
END
}
