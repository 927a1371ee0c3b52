#!/bin/bash
# Measures the finished image. Build time only. `claims` notes whose files are whose, before
# generalisation stops containerd. `measure` comes last, and says nothing to the host if it fails.
set -euo pipefail
shopt -s inherit_errexit nullglob
export LC_ALL=C

readonly HERE=${0%/*}
readonly STAGING=${HERE%/*}
# Rows of KIND, NAME, HOW and WHAT. HOW is `file`, `folder`, `package`, `blob` or `bytes`.
readonly CLAIMS=$HERE/claims.tsv
readonly VIEW=$HERE/view
readonly LEAST_FOLDER_KIB=1024 DEEPEST_FOLDER=5

package_claims() {
    if command -v dpkg-query >/dev/null; then
        awk 'FNR == 1 { name = FILENAME; sub(/.*\//, "", name); sub(/(:.*)?\.list$/, "", name) }
            { print "package\t" name "\tfile\t" $0 }' /var/lib/dpkg/info/*.list /dev/null
    elif command -v rpm >/dev/null; then
        rpm --query --all --nodigest --nosignature --queryformat '[package\t%{=NAME}\tfile\t%{FILENAMES}\n]'
    fi
}

component_claims() {
    local kind name subject
    while IFS=$'\t' read -r kind name _ subject _; do
        case $kind in
        file | folder) subject=$(realpath --canonicalize-missing -- "$subject") ;;
        image) continue ;;
        esac
        printf 'component\t%s\t%s\t%s\n' "$name" "$kind" "$subject"
    done <"$STAGING/components/placed.tsv"
}

# An image is all that containerd's collector would keep for it: blobs, which name others in their
# labels, and the snapshots that were unpacked from them.
image_claims() {
    local ctr=(ctr --namespace k8s.io) snapshotter
    grep -q $'^image\t' "$STAGING/out/inventory.tsv" || return 0
    "${ctr[@]}" content list >"$HERE/content"
    awk -F 'gc[.]ref[.]snapshot[.]' 'NF > 1 { sub(/[=\/].*/, "", $2); if (!seen[$2]++) print $2 }' "$HERE/content" |
        while read -r snapshotter; do
            "${ctr[@]}" snapshots --snapshotter "$snapshotter" list >>"$HERE/parents" &
            "${ctr[@]}" snapshots --snapshotter "$snapshotter" usage -b >>"$HERE/usage"
            wait $!
        done
    touch "$HERE/parents" "$HERE/usage"
    awk '
        function claim(image, key,    count, below, at) {
            if ((image, key) in claimed) return
            claimed[image, key]
            if (key in bytes) print "image\t" image "\tbytes\t" bytes[key]
            if (key ~ /^sha256:/) print "image\t" image "\tblob\t" substr(key, 8)
            count = split(needs[key], below, " ")
            for (at = 1; at <= count; at++) claim(image, below[at])
        }
        FILENAME == ARGV[1] {
            for (at = split($0, labels, /[ \t,]+/); at > 1; at--) {
                split(labels[at], label, "=")
                if (label[1] ~ /gc\.ref\.content/) needs[$1] = needs[$1] " " label[2]
                if (label[1] ~ /gc\.ref\.snapshot/) needs[$1] = needs[$1] " unpacked-" label[2]
            }
        }
        FILENAME == ARGV[2] && NF == 3 { needs["unpacked-" $1] = "unpacked-" $2 }
        FILENAME == ARGV[3] { bytes["unpacked-" $1] = $2 }
        FILENAME == ARGV[4] && $1 == "image" && !seen[$3]++ { claim($2, $3) }
    ' "$HERE"/{content,parents,usage} "$STAGING/out/inventory.tsv"
}

# disk_of FOLDER: what a block device of sysfs lies on, below partitions, mappings and loops.
disk_of() {
    local below=("$1"/slaves/*)
    if ((${#below[@]} > 0)); then
        disk_of "${below[0]}"
    elif [[ -e $1/partition ]]; then
        disk_of "$1/.."
    elif [[ -e $1/loop/backing_file ]]; then
        echo "$(<"$1/loop/backing_file")"
    elif [[ -e $1/dev ]]; then
        echo "$(<"$1/dev")"
    fi
}

# Mounts the root's disk again at VIEW, with nothing on top: no overlay, no second mount of a folder,
# no mounted image file, and not the temporary disk of a VM.
assemble_view() {
    local mounts numbers source folder target device disk root_disk shown known=()
    mounts=$(findmnt --raw --noheadings --nofsroot --output MAJ:MIN,SOURCE,FSROOT,TARGET | sort -s -b -k4)
    mkdir "$VIEW"
    while read -r numbers source folder target; do
        [[ $source == /dev/* || $target == / ]] || continue
        printf -v target %b "$target"
        # btrfs has numbers of its own.
        device=/sys/dev/block/$numbers
        [[ -e $device ]] || device=/sys/class/block/$(basename "$(realpath --canonicalize-missing "$source")")
        disk=$(disk_of "$device")
        [[ $target != / ]] || root_disk=$disk
        [[ $target == / || (-n $disk && $disk == "$root_disk" && -d $VIEW$target) ]] || continue
        for shown in "${known[@]}"; do
            [[ $source:${folder%/}/ != "$shown"* ]] || continue 2
        done
        known+=("$source:${folder%/}/")
        # System extensions lie over /usr.
        while [[ $target != / && $(stat --file-system --format %T "$target") == overlayfs ]]; do
            umount --no-mtab --lazy "$target"
        done
        mount --no-mtab --bind "$target" "$VIEW$target"
        printf 'mount\t0\t%s\n' "$target"
    done <<<"$mounts"
}

# No name holds `//`, so it parts the fields. A file with several names counts at the first in
# the alphabet, since the order of a folder's entries differs from disk to disk.
add_up() (
    cd "$VIEW"
    find . -maxdepth 1 -type l -printf 'link\t/%f\t/%l\n' >"$HERE/links"
    find . -ignore_readdir_race -path ".$STAGING" -prune -o -printf '%k//%n//%y//%D:%i//%h//%f\0' | tr '\n\0' '?\n' |
        awk -F '\t' -v least="$LEAST_FOLDER_KIB" -v deepest="$DEEPEST_FOLDER" '
        function give(owners, kib,    count, owner) {
            for (count = split(owners, owner, "\n"); count > 1; count--) sizes[owner[count]] += kib
        }
        function add_owner(table, key, owner) {
            if (!index(table[key] "\n", "\n" owner "\n")) table[key] = table[key] "\n" owner
        }
        # A package may say /bin for /usr/bin.
        function real(path,    top) {
            top = substr(path, 1, index(substr(path, 2), "/"))
            return top in links ? links[top] substr(path, length(top) + 1) : path
        }
        FILENAME == ARGV[1] { sub(/^\/+/, "/", $3); links[$2] = $3; next }
        FILENAME == ARGV[2] {
            owner = $1 "\t" $2
            sizes[owner] += 0
            if ($1 == "package") packaged[real($4)] = "\n" owner
            else if ($3 == "bytes") sizes[owner] += $4 / 1024
            else if ($3 == "blob" || $3 == "file") add_owner(placed, $4, owner)
            else if ($3 == "folder") add_owner(unpacked, $4, owner)
            else add_owner(installed, "package\t" $4, owner)
            next
        }
        {
            folder = substr($5, 2)
            path = $6 == "." ? "" : folder "/" $6
            if ($3 == "d") { own[path] += $1; next }
            owners = path in packaged ? packaged[path] : ""
            if (path in placed) owners = owners placed[path]
            if ($6 in placed && folder ~ /content\/blobs\/sha256$/) owners = owners placed[$6]
            if ($2 == 1) { own[folder] += $1; give(owners, $1); next }
            if (!($4 in home) || folder < home[$4]) home[$4] = folder
            blocks[$4] = $1
            for (count = split(owners, each, "\n"); count > 1; count--) add_owner(sharers, $4, each[count])
        }
        END {
            for (file in home) { own[home[file]] += blocks[file]; give(sharers[file], blocks[file]) }
            for (folder in own) {
                count = split(folder, part, "/")
                whole[path = ""] += own[folder]
                for (at = 2; at <= count; at++) {
                    path = path "/" part[at]
                    if (at <= deepest + 1 || path in unpacked) whole[path] += own[folder]
                }
            }
            for (folder in unpacked) give(unpacked[folder], whole[folder])
            for (owner in installed) if (owner in sizes) give(installed[owner], sizes[owner])
            for (owner in sizes) { split(owner, part, "\t"); printf "%s\t%.0f\t%s\n", part[1], sizes[owner] * 1024, part[2] }
            for (folder in whole)
                if (folder != "" && whole[folder] >= least && split(folder, part, "/") <= deepest + 1)
                    printf "folder\t%.0f\t%s\n", whole[folder] * 1024, folder
            printf "total\t%.0f\t/\n", whole[""] * 1024
        }' "$HERE/links" "$CLAIMS" FS=// -
)

case $1 in
claims)
    {
        package_claims
        component_claims
    } >"$HERE/files" &
    image_claims >"$HERE/images"
    wait $!
    cat "$HERE"/{files,images} >"$CLAIMS"
    ;;
measure)
    # They may be mounted on demand.
    stat /boot/. /boot/efi/. /efi/. &>/dev/null || true
    exec unshare --mount --propagation private bash "$0" measure-apart
    ;;
measure-apart)
    assemble_view >"$HERE/sizes"
    add_up >>"$HERE/sizes"
    # No file can be downloaded any more, and Packer takes its time over each line.
    base64 --wrap 30000 "$HERE/sizes" | sed 's/^/vhd-size /'
    ;;
esac
