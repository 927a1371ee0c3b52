#!/bin/bash
# Stamps the image, reads what it really holds, and sets those records aside for the host.
# Build time only. It runs on every rebuild, and on images that have only a shell and coreutils.
set -euo pipefail
shopt -s inherit_errexit
export LC_ALL=C

readonly STAMPS=/opt/azure/containers
readonly BOM=$STAMPS/image-bom.json
readonly NOTES=/opt/azure/vhd-install.complete
readonly LIST=$VHD_STAGING/components/list.json
readonly PLACED=$VHD_STAGING/components/placed.tsv
# The same, left on the image for `vhd test`, and for the records of an image that is made from it.
readonly INHERITED=$STAMPS/components.tsv
readonly INVENTORY=$VHD_STAGING/out/inventory.tsv
readonly PARALLEL_READERS=4

fail() {
    echo "$*" >&2
    exit 1
}

row() {
    local IFS=$'\t'
    echo "$*"
}

# An image without a package manager may name its packages in SPDX documents, one for each system extension.
list_declared_packages() {
    local documents=(/usr/share/os-manifests/*.spdx.json)
    if [[ ! -e ${documents[0]} ]] || ! command -v jq >/dev/null; then
        echo "vhd-warning the image has no list of its OS packages, so its SBOM names none" >&2
        return
    fi
    jq --raw-output '.packages[] | . as $package | .externalRefs[]?.referenceLocator |
        capture("^pkg:(?<format>rpm|deb)/.*[?&]arch=(?<arch>[^&]*)") |
        [.format, $package.name, $package.versionInfo, .arch, $package.name] | @tsv' "${documents[@]}" | sort -u
}

list_system() (
    # shellcheck source=/dev/null
    source /etc/os-release
    row os "$ID" "${VERSION_ID:-}" "${PRETTY_NAME:-$ID}"
    row disk "$(df --block-size 1 --output=used / | tr -dc 0-9)"
    if command -v dpkg-query >/dev/null; then
        dpkg-query --show --showformat '${db:Status-Status}\t${Package}\t${Version}\t${Architecture}\t${source:Package}\t${source:Version}\n' |
            sed -E '/^(not-installed|config-files)\t/d; s/^[a-z-]+/deb/'
    elif command -v rpm >/dev/null; then
        rpm --query --all --queryformat 'rpm\t%{NAME}\t%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\t%{ARCH}\t%{SOURCERPM}\n' |
            sed '/^rpm\tgpg-pubkey\t/d'
    else
        list_declared_packages
    fi
)

# A file is hashed again only if it has changed since it was placed.
list_files() {
    local kind name version path sha256 stamp
    while IFS=$'\t' read -r kind name version path sha256 stamp; do
        if [[ $kind == file && -f $path ]]; then
            [[ $(stat --format '%s %y' "$path") == "$stamp" ]] || sha256=$(sha256sum <"$path" | cut -d' ' -f1)
            row file "$name" "$version" "$path" "$sha256"
        elif [[ $kind == folder && -d $path ]]; then
            row folder "$name" "$version" "$path" "$sha256"
        fi
    done <"$PLACED"
}

# bytes_of FILE OFFSET COUNT
bytes_of() {
    dd if="$1" skip="$2" count="$3" iflag=skip_bytes,count_bytes bs=64K status=none
}

# go_build_information FILE: the lines that `go version -m` would show. Since Go 1.18 a header of 32 bytes is
# followed by two strings, each after its length: Go's release, and the modules between marks of 16 bytes.
go_build_information() {
    local at bytes release length bits
    while IFS=: read -r at _; do
        # A program that reads such headers holds their first word once more.
        read -ra bytes < <(od -An -v -tu1 -w33 -j "$at" -N33 "$1")
        ((${#bytes[@]} == 33 && (bytes[14] == 4 || bytes[14] == 8) && bytes[15] & 2)) || continue
        release=$(bytes_of "$1" $((at + 33)) "${bytes[32]}" | tr -cd '[:print:]')
        [[ $release == go[0-9]* || $release == devel* ]] || continue
        row dep stdlib "$release"
        at=$((at + 33 + bytes[32])) length=0
        read -ra bytes < <(od -An -v -tu1 -j "$at" -N3 "$1")
        for bits in 0 7 14; do
            length=$((length | (bytes[bits / 7] & 127) << bits)) at=$((at + 1))
            ((bytes[bits / 7] & 128)) || break
        done
        ((length <= 32)) || bytes_of "$1" $((at + 16)) $((length - 32)) | tr -cd '[:print:]\t\n'
        return
    done < <(grep --text --byte-offset --only-matching $'\xff Go buildinf:' "$1")
}

# files_of KIND SUBJECT: what a line of $PLACED stands for.
files_of() {
    if [[ $1 != package ]]; then
        [[ ! -e $2 ]] || find -H "$2" -xdev -type f
    elif command -v dpkg-query >/dev/null; then
        dpkg-query --listfiles "$2"
    else
        rpm --query --list "$2"
    fi
}

# go_modules_of NAME VERSION FILE: `=>` replaces the module above it. A folder in its place has no version.
go_modules_of() {
    go_build_information "$3" | PROGRAM=$'go\t'$1$'\t'$2$'\t'$3 awk -F '\t' -v OFS='\t' '
        $1 == "mod" || $1 == "dep" { role[++count] = $1; module[count] = $2; version[count] = $3 }
        $1 == "=>" { version[count] = $3; if ($3 ~ /^v/) module[count] = $2 }
        END { for (at = 1; at <= count; at++) print ENVIRON["PROGRAM"], role[at], module[at], version[at] }'
}

# Folders come last, since one may also hold the programs of other components.
list_go_modules() {
    local kind name version subject file readers=() reader lists=$VHD_STAGING/go-modules
    local -A seen=()
    mkdir -p "$lists"
    while IFS=$'\t' read -r kind name version subject _; do
        while IFS= read -r file; do
            [[ -f $file && -x $file && ! -L $file && $file != *$'\t'* && -z ${seen[$file]:-} ]] || continue
            seen[$file]=1
            go_modules_of "$name" "$version" "$file" >"$lists/${#seen[@]}" &
            readers+=($!)
            ((${#readers[@]} < PARALLEL_READERS)) || { wait "${readers[0]}" && readers=("${readers[@]:1}"); } || return
        done < <(files_of "$kind" "$subject")
    done < <(for kind in file package folder; do awk -F '\t' -v kind="$kind" '$1 == kind' "$PLACED"; done)
    for reader in "${readers[@]}"; do wait "$reader"; done
    ((${#seen[@]} == 0)) || sort "$lists"/*
    rm -r "$lists"
}

containerd_client() {
    ctr --namespace k8s.io "$@"
}

# An image is also filed under its id and its digest. The digest is listed only if it has no tag.
list_images() {
    command -v ctr >/dev/null || return 0
    if [[ ! -S /run/containerd/containerd.sock ]]; then
        [[ -e $LIST || -d /var/lib/containerd/io.containerd.content.v1.content/blobs ]] || return 0
        systemctl start containerd
    fi
    containerd_client images list | awk 'NR > 1 && $1 !~ /^sha256:/ {
            if ($1 ~ /@/) { by_digest[$1] = $3; next }
            print "image\t" $1 "\t" $3
            sub(/:[^:\/]*$/, "", $1); tagged[$1 "@" $3]
        }
        END { for (name in by_digest) if (!(name in tagged)) print "image\t" name "\t" by_digest[name] }'
}

# describe_image DIGEST: its id, and the bytes of its content for this machine.
describe_image() {
    local top manifest digest='' arch
    top=$(containerd_client content get "$1")
    manifest=$top
    if [[ $top == *'"manifests"'* ]]; then
        [[ $HOSTTYPE == aarch64 ]] && arch=arm64 || arch=amd64
        digest=$(jq --raw-output --arg arch "$arch" 'first(.manifests[] |
            select(.platform | . == null or (.os == "linux" and .architecture == $arch))).digest' <<<"$top")
        manifest=$(containerd_client content get "$digest")
    fi
    jq --arg digest "$1" --argjson own "$((${#top} + (${#digest} > 0 ? ${#manifest} : 0)))" \
        '{$digest, id: .config.digest, bytes: ([$own, .config.size, .layers[]?.size] | add)}' <<<"$manifest"
}

write_bom() {
    local digests digest sku=${VHD_SKU//\\/\\\\}
    digests=$(awk -F '\t' '$1 == "image" && !seen[$3]++ { print $3 }' "$INVENTORY")
    if [[ -z $digests ]]; then
        printf '{\n  "sku": "%s",\n  "imageVersion": "%s",\n  "imageBom": []\n}\n' "${sku//\"/\\\"}" "$IMAGE_VERSION"
        return
    fi
    for digest in $digests; do describe_image "$digest"; done | jq --slurp --rawfile inventory "$INVENTORY" '
        def size($units): if . < 1024 or ($units | length) == 1
            then (. * 10 | round) as $tenths | "\($tenths / 10 | floor).\($tenths % 10) \($units[0])"
            else . / 1024 | size($units[1:]) end;
        [$inventory | split("\n")[] | split("\t") | select(.[0] == "image")] as $names |
        {sku: env.VHD_SKU, imageVersion: env.IMAGE_VERSION, imageBom: map(.digest as $digest | {
            id, bytes, size: (.bytes | size(["B", "KiB", "MiB", "GiB"])),
            repoTags: [$names[] | select(.[2] == $digest)[1] | select(contains("@") | not)],
            repoDigests: [$digest]
        }) | sort_by(.repoTags, .repoDigests)}'
}

require_components() {
    local lacking
    [[ -e $LIST ]] || return 0
    lacking=$(
        jq --raw-output '(.packages + .images)[] | select(.placement != "script") | "\(.name)\t\(.version)"' "$LIST" |
            awk -F '\t' '
                FILENAME == ARGV[1] && $1 == "image" { name = $2; sub(/:[^:\/]*$/, "", name); has[name "@" $3, $3] }
                FILENAME == ARGV[1] { if ($1 ~ /^(file|folder)$/) has[$4, $5]; else has[$2, $3]; next }
                FILENAME == ARGV[2] {
                    placed[$2, $3]
                    if (!(($4, $5) in has)) print $2 " " $3 ": " $4 " is gone or was changed"
                    next
                }
                !(($1, $2) in placed) { print $1 " " $2 ": it was never placed" }
            ' "$INVENTORY" "$PLACED" -
    )
    [[ -z $lacking ]] || fail "the image lacks planned components:"$'\n'"$lacking"
}

write_notes() {
    echo "$VHD_SKU $IMAGE_VERSION"
    echo "Components downloaded in this VHD build:"
    awk -F '\t' '$1 != "image" && !seen[$2, $3]++ {
        print "  - " $2 " version " ($1 == "package" ? $5 : $3) }' "$PLACED" | sort
    echo "images pre-pulled:"
    awk -F '\t' '$1 == "image" { print "  - " $2 }' "$INVENTORY"
    echo "=== Installed Packages Begin"
    awk -F '\t' '$1 == "deb" || $1 == "rpm" { print $2, $3, $4 }' "$INVENTORY"
    echo "=== Installed Packages End"
    echo "=== os-release Begin"
    cat /etc/os-release
    echo "=== os-release End"
    # Not `uname`: under nspawn that is the host's.
    echo "Kernels: $(find /usr/lib/modules -mindepth 2 -maxdepth 2 -name kernel 2>/dev/null | cut -d/ -f5 | sort -V | xargs)"
}

# A workspace whose own scripts install components may write these records too.
has_own_bom() {
    [[ ! -e $LIST && $BOM -nt $INHERITED ]] && grep -qsF "\"$IMAGE_VERSION\"" "$BOM"
}

main() {
    local lister
    mkdir -p "$STAMPS" "${PLACED%/*}"
    [[ -e $LIST || ! -e $INHERITED ]] || cp "$INHERITED" "$PLACED"
    touch "$PLACED"
    echo "IMAGE_VERSION=$IMAGE_VERSION" >"$STAMPS/image-version"
    list_go_modules >"$INVENTORY.go" &
    lister=$!
    {
        list_system
        list_files
        list_images
    } | sort >"$INVENTORY"
    require_components
    [[ ! -e $VHD_STAGING/lib/disk-space.sh ]] || bash "$VHD_STAGING/lib/disk-space.sh"
    if has_own_bom; then
        [[ -s $NOTES ]] || write_notes >"$NOTES"
    else
        write_bom >"$BOM"
        write_notes >"$NOTES"
        cut -f1-5 "$PLACED" | sort >"$INHERITED"
    fi
    wait "$lister"
    cat "$INVENTORY.go" >>"$INVENTORY"
    install -m 0644 "$STAMPS/image-version" "$BOM" "$VHD_STAGING/out/"
    install -m 0644 "$NOTES" "$VHD_STAGING/out/release-notes.txt"
}

main
