#!/bin/bash
# Puts each component of the plan on the image, and notes what it placed so that the records
# can check it. Build time only.
set -euo pipefail
shopt -s inherit_errexit nullglob
# shellcheck source=vhdbuilder/components/images.sh
source "$VHD_STAGING/lib/images.sh"
# shellcheck source=/dev/null # each OS maps its own
source "$VHD_STAGING/lib/packages.sh"

place_file() {
    install -D -T -m "$1" "$2" "$3"
    note file "$3" "$(sha256_of "$3")" "$(stat --format '%s %y' "$3")"
}

is_from_repository() {
    [[ -z ${ITEM[file]:-}${ITEM[url]:-}$ENDPOINT ]]
}

# A version may leave its revision out. rpm's tools know that, and apt does not.
repository_spec() {
    local offered version=${ITEM[version]}
    if command -v apt-cache >/dev/null; then
        offered=$(apt-cache madison "${ITEM[package]}" | cut -d'|' -f2 | tr -d ' ')
        # The first that fits is taken. A workspace's own library may know no pins.
        [[ $(type -t pinned_version) != function ]] || offered=$(pinned_version "${ITEM[package]}" && echo "$offered")
        version=$(awk -v wanted="$version" '
            $0 == wanted "" { best = $0; exit }
            !best && index($0, wanted) == 1 && substr($0, length(wanted) + 1) ~ /^([-+]|~(ds|dfsg))/ { best = $0 }
            END { print best }' <<<"$offered")
        [[ -n $version ]] || fail "no repository has this version of ${ITEM[package]}; they have: ${offered//$'\n'/ }"
    fi
    echo "${ITEM[package]}=$version"
}

# Puts the component's files into the new folder DIR.
obtain() {
    local digest title spec
    mkdir "$1"
    if [[ -n ${ITEM[file]:-} ]]; then
        obtain_upload "$1"
    elif [[ -n ${ITEM[url]:-} ]]; then
        download "${ITEM[url]}" "$1/${ITEM[file_name]:-download}" "${ITEM[sha256]}"
    elif [[ -n $ENDPOINT ]]; then
        registry_pull "$1.blobs" "${ITEM[sha256]}"
        while read -r digest title; do
            ln "$1.blobs/${digest#sha256:}" "$1/${title##*/}"
        done < <(jq --raw-output '.layers[] |
            "\(.digest) \(.annotations["org.opencontainers.image.title"] // "\(.digest[7:19]).tar")"' "$MANIFEST")
        rm -r "$1.blobs"
    else
        spec=$(repository_spec)
        packages_download "$1" "$spec" >/dev/null
    fi
}

# unpack FILE DIR. Returns 1 only for a file that is no archive.
unpack() {
    mkdir -p "$2"
    case ${1,,} in
    *.deb | *.rpm) packages_unpack "$1" "$2" ;;
    *.tar | *.tar.* | *.t[gbx]z | *.tbz2 | *.tzst) tar --extract --no-same-owner --no-overwrite-dir --file "$1" --directory "$2" ;;
    *.zip) unzip -qo "$1" -d "$2" ;;
    *.raw) systemd-dissect --copy-from "$1" /usr "$2/usr" ;;
    *.gz | *.xz | *.bz2 | *.zst | *.7z) fail "${1##*/} is compressed, and not a tar or zip archive" ;;
    *) return 1 ;;
    esac || fail "cannot unpack ${1##*/}"
}

place_programs() {
    local file program found programs
    mapfile -t programs <<<"${ITEM[programs]}"
    for file in "$1"/*; do
        unpack "$file" "$1.tree" || mv "$file" "$1.tree/${programs[0]}"
    done
    for program in "${programs[@]}"; do
        # A package may also have a settings file or a completion of that name.
        found=$(find "$1.tree" -type f -name "$program" -printf '%s %p\n' | sort -n | tail -n 1)
        [[ -n $found ]] || fail "it holds no program named $program"
        place_file 0755 "${found#* }" "${ITEM[directory]%/}/$program-${ITEM[upstream_version]}"
    done
}

place_package() {
    local folder=$1 directory=${ITEM[directory]%/} file kept
    obtain "$folder"
    [[ ${ITEM[placement]} != binary ]] || place_programs "$folder"
    for file in "$folder"/*; do
        case ${ITEM[placement]} in
        unpack)
            unpack "$file" "$directory" || fail "${file##*/} is not an archive"
            note folder "$directory" "$(sha256_of "$file")"
            ;;
        cache)
            kept=$directory/${file##*/}
            ! cut -f4 "$PLACED" | grep -qxF "$kept" || fail "another component is cached as $kept"
            place_file 0644 "$file" "$kept"
            ;;
        sysext) [[ $file != *.raw ]] || place_extension "$file" "$directory" ;;
        esac
    done
    rm -rf "$folder" "$folder.tree"
}

place_extension() {
    local kept=$2/${ITEM[package]}-${ITEM[version]}.raw versions
    place_file 0644 "$1" "$kept"
    versions=$(jq --arg name "${ITEM[name]}" '[.packages[] | select(.name == $name)] | length' "$LIST")
    ((versions == 1)) || return 0
    mkdir -p /etc/extensions
    ln -sfT "$kept" "/etc/extensions/${ITEM[package]}.raw"
}

package_in_file() {
    case $1 in
    *.deb) dpkg-deb --field "$1" Package ;;
    *.rpm) rpm --query --package --nosignature --queryformat '%{NAME}' "$1" ;;
    *) fail "${1##*/} is neither a .deb nor an .rpm, so it cannot be installed" ;;
    esac
}

note_installed() {
    local version files file
    if command -v dpkg-query >/dev/null; then
        version=$(dpkg-query --show --showformat '${Version}' "$1")
        files=$(dpkg-query --listfiles "$1")
    else
        version=$(rpm --query --queryformat '%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}' "$1")
        files=$(rpm --query --list "$1")
    fi
    if is_from_repository && [[ ${version#*:} != "${ITEM[version]#*:}"* ]]; then
        fail "$1 $version was installed in its place"
    fi
    note package "$1" "$version"
    [[ -n ${ITEM[directory]} ]] || return 0
    while read -r file; do
        if [[ -f $file && -x $file && ! $file -ef ${ITEM[directory]}/${file##*/} ]]; then
            install -D "$file" "${ITEM[directory]}/${file##*/}"
        fi
    done <<<"$files"
}

# In one transaction, so that each may depend on another's listed version.
install_packages() {
    local entries=("$@") index wanted=() names=() files
    for index in "${!entries[@]}"; do
        take "${entries[index]}"
        if is_from_repository; then
            wanted+=("$(repository_spec)") names+=("${ITEM[package]}")
        else
            obtain "$WORK/install-$index"
            files=("$WORK/install-$index"/*)
            wanted+=("${files[0]}") names+=("$(package_in_file "${files[0]}")")
        fi
    done
    ((${#wanted[@]} == 0)) || packages_install "${wanted[@]}"
    for index in "${!entries[@]}"; do
        take "${entries[index]}"
        note_installed "${names[index]}"
    done
}

entries() {
    jq --compact-output ".$1[] | select(.placement | $2)" "$LIST"
}

main() {
    local entries entry
    command -v jq >/dev/null || fail "installing components needs jq and curl on the image"
    LOGINS_VARIABLE=$(jq --raw-output '.logins_variable // ""' "$LIST")
    # A full disk shows itself as any kind of failure, so it is looked for after each.
    trap 'wait; bash "$VHD_STAGING/lib/disk-space.sh" || exit' EXIT
    mkdir "$WORK"
    : >"$PLACED"
    if [[ -n $(entries packages '. != "script"' | jq 'select(.file // .url // .endpoint | not)') ]]; then
        packages_refresh
    fi
    mapfile -t entries < <(entries packages '. == "install"')
    install_packages "${entries[@]}"
    mapfile -t entries < <(entries packages '. != "install" and . != "script"')
    for entry in "${entries[@]}"; do
        take "$entry"
        echo "placing $COMPONENT"
        place_package "$WORK/package"
    done
    mapfile -t entries < <(entries images '. == "image"')
    place_images "${entries[@]}"
    rm -r "$WORK"
    jq --join-output '(.packages + .images)[].file // empty | "\(.)\u0000"' "$LIST" | xargs -0r rm -f --
}

main
