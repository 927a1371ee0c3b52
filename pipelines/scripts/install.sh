#!/bin/bash
# Installs what a job needs on an amd64 Ubuntu agent, and puts it on the PATH of later steps.
#
#   install.sh [vhd] [packer] [az] [scanner] [guests]
#
# `guests` is the system's packages for building and booting an image on the agent.
set -euo pipefail

# shellcheck source=pipelines/versions.sh
source "$(dirname "${BASH_SOURCE[0]}")/../versions.sh"
readonly TOOLS=${RUNNER_TEMP:-${AGENT_TEMPDIRECTORY:?this runs only in a pipeline}}/vhd-tools
readonly GUEST_PACKAGES=(qemu-system-x86 qemu-utils ovmf systemd-container mmdebstrap debian-archive-keyring
    fdisk e2fsprogs mtools iproute2 openssh-client util-linux)

fail() {
    echo "error: $*" >&2
    exit 1
}

# download URL SHA256 FILE
download() {
    curl --fail --silent --show-error --location --retry 3 --output "$3" --url "$1" || fail "cannot download $1"
    sha256sum --check --status <<<"$2  $3" || fail "$1 does not have the SHA-256 that pipelines/versions.sh gives"
}

# require_on_path PROGRAM PIN
require_on_path() {
    command -v "$1" >/dev/null || fail "this agent has no $1; set $2 in pipelines/versions.sh to install it"
}

# compile_vhd URL COMMIT
compile_vhd() {
    # git runs this only if the server asks for a login. It keeps the token off the command line,
    # and the empty helper before it keeps the agent's own helpers from storing it.
    # shellcheck disable=SC2016
    local login='!printf "username=vhd\npassword=%s\n" "$VHD_SOURCE_TOKEN"; :'
    command -v cargo >/dev/null || fail 'compiling vhd needs Rust; install it, or name a binary in VHD_SOURCE'
    git init --quiet "$scratch/source"
    GIT_TERMINAL_PROMPT=0 git -C "$scratch/source" -c credential.helper= -c "credential.helper=$login" \
        fetch --quiet --depth 1 -- "$1" "$2" ||
        fail "cannot fetch commit $2 from $1; a private repository needs the secret VHD_SOURCE_TOKEN"
    git -C "$scratch/source" checkout --quiet --detach "$2"
    env --unset VHD_SOURCE_TOKEN cargo install --locked --path "$scratch/source" --root "$scratch"
}

# download_vhd URL SHA256
download_vhd() {
    mkdir "$scratch/bin"
    download "$1" "$2" "$scratch/bin/vhd"
    chmod +x "$scratch/bin/vhd"
}

install_vhd() {
    local url=${VHD_SOURCE%#*} pin=${VHD_SOURCE##*#}
    if [[ -z $VHD_SOURCE ]]; then
        require_on_path vhd VHD_SOURCE
        return
    fi
    [[ $VHD_SOURCE =~ .#([[:xdigit:]]{40}|[[:xdigit:]]{64})$ ]] ||
        fail 'VHD_SOURCE in pipelines/versions.sh is neither URL#COMMIT, with all 40 digits, nor URL#SHA256'
    # The pipeline's cache may have brought it back.
    if [[ ! -x $TOOLS/cached/vhd ]]; then
        if ((${#pin} == 40)); then compile_vhd "$url" "$pin"; else download_vhd "$url" "$pin"; fi
        mv "$scratch/bin/vhd" "$TOOLS/cached/vhd"
    fi
    ln -sf "$TOOLS/cached/vhd" "$TOOLS/bin/vhd"
}

install_packer() {
    local archive=packer_${PACKER_VERSION}_linux_amd64.zip
    if [[ -z $PACKER_VERSION ]]; then
        require_on_path packer PACKER_VERSION
        return
    fi
    download "https://releases.hashicorp.com/packer/$PACKER_VERSION/$archive" "$PACKER_SHA256" "$scratch/$archive"
    unzip -qo "$scratch/$archive" packer -d "$TOOLS/bin"
}

install_az() {
    if [[ -z $AZURE_CLI_VERSION ]]; then
        require_on_path az AZURE_CLI_VERSION
        return
    fi
    python3 -m venv "$TOOLS/az" || fail 'installing az needs the package python3-venv'
    "$TOOLS/az/bin/pip" install --quiet --no-compile "azure-cli==$AZURE_CLI_VERSION" ||
        fail "cannot install az $AZURE_CLI_VERSION from PyPI"
    # Only `az`: the environment's `python` must not hide the agent's.
    ln -sf "$TOOLS/az/bin/az" "$TOOLS/bin/az"
}

install_scanner() {
    local owner platform
    case ${SCANNER:-} in
    '') return ;;
    grype) owner=anchore platform=linux_amd64 ;;
    trivy) owner=aquasecurity platform=Linux-64bit ;;
    *) fail 'SCANNER in pipelines/versions.sh is neither grype nor trivy' ;;
    esac
    if [[ -z ${SCANNER_VERSION:-} ]]; then
        require_on_path "$SCANNER" SCANNER_VERSION
        return
    fi
    local archive=${SCANNER}_${SCANNER_VERSION}_$platform.tar.gz
    download "https://github.com/$owner/$SCANNER/releases/download/v$SCANNER_VERSION/$archive" \
        "${SCANNER_SHA256:-}" "$scratch/$archive"
    tar --extract --gzip --file "$scratch/$archive" --directory "$TOOLS/bin" "$SCANNER"
}

install_guests() {
    local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
    for package in "${GUEST_PACKAGES[@]}"; do
        dpkg --status "$package" 2>/dev/null | grep ' ok installed$' >/dev/null || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    ((EUID == 0)) || as_root=(sudo --non-interactive "${as_root[@]}")
    # An agent's image lists sources that these packages do not need.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" apt-get install -qq --yes --no-install-recommends "${missing[@]}"
}

mkdir -p "$TOOLS"/{bin,cached}
scratch=$(mktemp --directory --tmpdir="$TOOLS")
trap 'rm -rf "$scratch"' EXIT
for program in "$@"; do
    case $program in
    vhd | packer | az | scanner | guests) "install_$program" ;;
    *) fail "cannot install '$program'; choose from vhd, packer, az, scanner and guests" ;;
    esac
done
if [[ -n ${GITHUB_PATH:-} ]]; then
    echo "$TOOLS/bin" >>"$GITHUB_PATH"
else
    echo "##vso[task.prependpath]$TOOLS/bin"
fi
