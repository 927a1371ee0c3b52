# shellcheck shell=bash
# Installs what `./dev` needs, once, and puts it on PATH. Sourced on the host, with ROOT set.

readonly TOOLS=${VHD_DEV_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/vhd-dev}
# The last release under the MPL, and the last with its QEMU and Azure plugins built in.
readonly PACKER=1.9.5
readonly CURRENT_PACKER=1.15.1
readonly KUBERNETES=1.34.3
readonly SMALL_IMAGES=(pause kube-{apiserver,controller-manager,scheduler,proxy}"@v$KUBERNETES" coredns@v1.12.1 etcd)
readonly POWERSHELL=7.6.6
readonly SYFT=1.44.0
readonly GRYPE=0.110.0
readonly TRIVY=0.70.0
readonly COSIGN=3.0.4
# Later ones need Node.js 22.
readonly AZURITE=3.35.0
readonly AZURE_CLI=2.91.0
readonly RUFF=0.17.8
readonly MYPY=2.4.1
readonly CYCLONEDX=11.14.0
readonly CHECK_JSONSCHEMA=0.40.0
readonly ACTIONLINT=1.7.12
readonly PYSPNEGO=0.13.0
# Debian 13's.
readonly MKOSI=25.3

# shellcheck source=scripts/dev/releases.sh
source "$ROOT/scripts/dev/releases.sh"

install_packages() {
    local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
    for package in "$@"; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    echo "Installing ${missing[*]}" >&2
    # One unreachable third-party source is no reason to stop; a missing package fails below.
    "${as_root[@]}" apt-get update -qq >&2 || true
    "${as_root[@]}" apt-get install -qq --yes --no-install-recommends "${missing[@]}" >&2
}

# once NAME COMMAND...: gives COMMAND the folder $TOOLS/NAME to fill, unless that has been done.
once() (
    local folder=$TOOLS/$1
    mkdir -p "$TOOLS"
    exec 9>"$folder.lock"
    flock 9
    [[ ! -e $folder/.installed ]] || return 0
    echo "Installing $1 in $TOOLS" >&2
    rm -rf "$folder"
    "${@:2}" "$folder" >&2
    touch "$folder/.installed"
)

# program NAME VERSION FOLDER: from conda-forge, or else from the makers' own release.
program() {
    if command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$3" "$1=$2"
    else
        mkdir -p "$3/bin"
        "release_of_$1" "$2" "$3"
    fi
}

python_programs() {
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --no-compile "azure-cli==$AZURE_CLI" "check-jsonschema==$CHECK_JSONSCHEMA"
}

python_checkers() {
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet "ruff==$RUFF" "mypy==$MYPY"
}

# Only for the CycloneDX schemas in it.
cyclonedx_library() {
    "$1" install --quiet --no-compile --no-deps --target "$2" "cyclonedx-python-lib==$CYCLONEDX"
}

# The test bed's WinRM takes NTLM from it.
spnego_library() {
    "$1" install --quiet --no-warn-conflicts --target "$2" "pyspnego==$PYSPNEGO"
}

# Those of the control plane only hold a place, which is enough for a worker.
small_images() {
    local name
    mkdir -p "$1"
    for name in "${SMALL_IMAGES[@]%@*}"; do
        "$ROOT/scripts/dev/pause-image.sh" "$1/$name.tar" "$name"
    done
}

set_up_for_checks() {
    install_packages shellcheck python3-venv
    once "ruff-$RUFF-mypy-$MYPY" python_checkers
    PATH=$TOOLS/ruff-$RUFF-mypy-$MYPY/bin:$PATH
}

set_up_for_builds() {
    local images name locals=
    install_packages qemu-system-x86 ovmf systemd-container mmdebstrap debian-archive-keyring uidmap \
        fakeroot fdisk e2fsprogs mtools iproute2 openssh-client busybox-static etcd-server openssl \
        build-essential ca-certificates curl git jq unzip umoci
    # Apart, because installing QEMU removes a qemu-utils of another version.
    install_packages qemu-utils
    once "packer-$PACKER" program packer "$PACKER"
    once "kubernetes-$KUBERNETES" program kubernetes "$KUBERNETES"
    images=images-$({ cat "$ROOT/scripts/dev/pause-image.sh" && echo "${SMALL_IMAGES[*]}"; } | sha256sum | cut -c 1-12)
    once "$images" small_images
    export PATH=$TOOLS/packer-$PACKER/bin:$TOOLS/kubernetes-$KUBERNETES/bin:$PATH
    for name in kubelet kubeadm kubectl; do
        locals+="$name@$KUBERNETES=$TOOLS/kubernetes-$KUBERNETES/bin/$name"$'\n'
    done
    for name in "${SMALL_IMAGES[@]}"; do
        locals+="$name=$TOOLS/$images/${name%@*}.tar"$'\n'
    done
    for name in crictl acr-credential-provider; do
        locals+="$name=$ROOT/scripts/dev/$name"$'\n'
    done
    # The caller's own entries come last, and win.
    export VHD_LOCAL=$locals${VHD_LOCAL:-}
}

# mkosi needs a newer systemd than a host may have, so it comes with what it calls a tools tree.
mkosi_with_tools() {
    mkdir "$1"
    mmdebstrap --quiet --variant=apt --include="mkosi=$MKOSI-*,ca-certificates" \
        --keyring=/usr/share/keyrings/debian-archive-keyring.gpg trixie "$1/tree"
    mkdir "$1/python"
    ln -s ../tree/usr/lib/python3/dist-packages/mkosi "$1/python/"
}

set_up_for_benchmarks() {
    set_up_for_builds
    install_packages python3 docker-registry
    once "mkosi-$MKOSI" mkosi_with_tools
    export MKOSI_HOME=$TOOLS/mkosi-$MKOSI
}

# Without systemd, nothing tells the kernel of the emulator.
set_up_for_arm64() {
    local as_root=()
    install_packages qemu-system-arm qemu-efi-aarch64 qemu-user-static binfmt-support arch-test
    ((EUID == 0)) || as_root=(sudo)
    [[ -e /proc/sys/fs/binfmt_misc/qemu-aarch64 ]] || "${as_root[@]}" update-binfmts --enable qemu-aarch64
}

set_up_for_tests() {
    local python=python-$AZURE_CLI-$CHECK_JSONSCHEMA
    set_up_for_builds
    install_packages bats shellcheck docker-registry apache2-utils dnf dnf-plugins-core cpio rpm createrepo-c python3-venv libicu-dev xfsprogs \
        apt-utils gpg gpg-agent squashfs-tools
    # Windows's tar.exe is bsdtar.
    install_packages libarchive-tools
    command -v npm >/dev/null || install_packages npm
    once "packer-$CURRENT_PACKER" program packer "$CURRENT_PACKER"
    once "powershell-$POWERSHELL" program powershell "$POWERSHELL"
    once "syft-$SYFT" program syft "$SYFT"
    once "grype-$GRYPE" program grype "$GRYPE"
    once "trivy-$TRIVY" program trivy "$TRIVY"
    once "cosign-$COSIGN" program cosign "$COSIGN"
    once "actionlint-$ACTIONLINT" program actionlint "$ACTIONLINT"
    once "azurite-$AZURITE" npm install --silent "azurite@$AZURITE" --prefix
    once "$python" python_programs
    once "cyclonedx-$CYCLONEDX" cyclonedx_library "$TOOLS/$python/bin/pip"
    export VHD_TEST_CYCLONEDX_SCHEMAS=$TOOLS/cyclonedx-$CYCLONEDX/cyclonedx/schema/_res
    once "pyspnego-$PYSPNEGO" spnego_library "$TOOLS/$python/bin/pip"
    export VHD_TEST_SPNEGO=$TOOLS/pyspnego-$PYSPNEGO
    PATH+=:$TOOLS/powershell-$POWERSHELL/bin:$TOOLS/syft-$SYFT/bin:$TOOLS/$python/bin
    PATH+=:$TOOLS/azurite-$AZURITE/node_modules/.bin:$TOOLS/actionlint-$ACTIONLINT/bin
    PATH+=:$TOOLS/grype-$GRYPE/bin:$TOOLS/trivy-$TRIVY/bin:$TOOLS/cosign-$COSIGN/bin
    export VHD_TEST_CURRENT_PACKER=$TOOLS/packer-$CURRENT_PACKER/bin/packer
    export CHECKPOINT_DISABLE=1 AZURE_CORE_COLLECT_TELEMETRY=no SYFT_CHECK_FOR_APP_UPDATE=false
    export POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off
}
