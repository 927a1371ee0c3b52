# shellcheck shell=bash
# Installs programs from their makers' releases. Each `release_of_NAME` takes a version, and a
# folder whose `bin` it fills. Sourced on the host.

# download URL CHECKSUMS_URL FILE
download() {
    local sum published
    curl --fail --silent --show-error --location --retry 3 --output "$3" "$1"
    sum=$(sha256sum <"$3")
    # PowerShell's list is UTF-16.
    published=$(curl --fail --silent --show-error --location --retry 3 "$2" | tr -cd '[:print:]\n')
    if [[ ${published,,} != *"${sum%% *}"* ]]; then
        rm "$3"
        echo "$1 does not match the checksum in $2" >&2
        return 1
    fi
}

release_of_packer() {
    local release=https://releases.hashicorp.com/packer/$1/packer_$1
    download "${release}_linux_amd64.zip" "${release}_SHA256SUMS" "$2/archive"
    unzip -q "$2/archive" packer -d "$2/bin"
    rm "$2/archive"
}

release_of_kubernetes() {
    local name release=https://dl.k8s.io/release/v$1/bin/linux/amd64
    for name in kubelet kubeadm kubectl kube-apiserver kube-controller-manager kube-scheduler kube-proxy; do
        download "$release/$name" "$release/$name.sha256" "$2/bin/$name"
        chmod +x "$2/bin/$name"
    done
}

release_of_powershell() {
    local release=https://github.com/PowerShell/PowerShell/releases/download/v$1
    download "$release/powershell-$1-linux-x64.tar.gz" "$release/hashes.sha256" "$2/archive"
    tar --extract --gzip --file "$2/archive" --directory "$2/bin"
    chmod +x "$2/bin/pwsh"
    rm "$2/archive"
}

# tarball OWNER NAME PLATFORM VERSION FOLDER: a release on GitHub, named as GoReleaser names them.
tarball() {
    local release=https://github.com/$1/$2/releases/download/v$4/$2_$4
    download "${release}_$3.tar.gz" "${release}_checksums.txt" "$5/archive"
    tar --extract --gzip --file "$5/archive" --directory "$5/bin" "$2"
    rm "$5/archive"
}

release_of_syft() {
    tarball anchore syft linux_amd64 "$@"
}

release_of_grype() {
    tarball anchore grype linux_amd64 "$@"
}

release_of_trivy() {
    tarball aquasecurity trivy Linux-64bit "$@"
}

release_of_actionlint() {
    tarball rhysd actionlint linux_amd64 "$@"
}

release_of_cosign() {
    local release=https://github.com/sigstore/cosign/releases/download/v$1
    download "$release/cosign-linux-amd64" "$release/cosign_checksums.txt" "$2/bin/cosign"
    chmod +x "$2/bin/cosign"
}
