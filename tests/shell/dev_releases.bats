#!/usr/bin/env bats
# The set-up for a machine without micromamba. `curl` is a stand-in that serves a folder.

setup() {
    # shellcheck source=scripts/dev/releases.sh
    source "$BATS_TEST_DIRNAME/../../scripts/dev/releases.sh"
    cd "$BATS_TEST_TMPDIR" || return
    mkdir -p site tools/bin
}

curl() {
    local url=${*: -1} output=/dev/stdout
    [[ ${*: -3:1} != --output ]] || output=${*: -2:1}
    cat "site/${url##*/}" >"$output"
}

publish_kubernetes() {
    local name
    for name in kubelet kubeadm kubectl kube-apiserver kube-controller-manager kube-scheduler kube-proxy; do
        printf '#!/bin/sh\necho %s\n' "$name" >"site/$name"
        sha256sum <"site/$name" | cut -c 1-64 >"site/$name.sha256"
    done
}

@test "Packer is unpacked from its zip" {
    printf '#!/bin/sh\necho packed\n' >packer
    chmod +x packer
    python3 -m zipfile -c site/packer_1.9.5_linux_amd64.zip packer
    sha256sum site/*.zip >site/packer_1.9.5_SHA256SUMS
    release_of_packer 1.9.5 tools
    [ "$(tools/bin/packer)" = packed ]
}

@test "the Kubernetes programs can be run" {
    publish_kubernetes
    release_of_kubernetes 1.34.3 tools
    [ "$(tools/bin/kube-apiserver)" = kube-apiserver ]
}

@test "a scanner is unpacked from its tarball, and cosign needs no unpacking" {
    printf '#!/bin/sh\necho ran\n' | tee trivy >site/cosign-linux-amd64
    chmod +x trivy
    tar -czf site/trivy_0.70.0_Linux-64bit.tar.gz trivy
    sha256sum site/*.gz >site/trivy_0.70.0_checksums.txt
    sha256sum site/cosign-* >site/cosign_checksums.txt
    release_of_trivy 0.70.0 tools
    release_of_cosign 3.0.4 tools
    [ "$(tools/bin/trivy)$(tools/bin/cosign)" = ranran ]
}

@test "a list of checksums may be UTF-16" {
    echo shell >pwsh
    tar -czf site/powershell-7.0.0-linux-x64.tar.gz pwsh
    sha256sum site/*.gz | iconv -t UTF-16 >site/hashes.sha256
    release_of_powershell 7.0.0 tools
    [ -x tools/bin/pwsh ]
}

@test "a download that differs from its published checksum is refused and removed" {
    publish_kubernetes
    echo tampered >>site/kubelet
    run download https://site.test/kubelet https://site.test/kubelet.sha256 tools/bin/kubelet
    [ "$status" -eq 1 ]
    [ ! -e tools/bin/kubelet ]
}
