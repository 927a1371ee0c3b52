#!/usr/bin/env bats
# What basePrep and nodePrep do, and what they leave to each other.
# shellcheck disable=SC2016,SC2154

bats_require_minimum_version 1.5.0
load ../fixtures/node/machine

@test "a bake writes nothing of the node or the cluster, and leaves kubelet alone" {
    mv "$SCRIPTS/node-config.json" "$BATS_TEST_TMPDIR"
    provision --bake --config "$BATS_TEST_TMPDIR/node-config.json"
    run -1 grep -rlF -e "$BOOTSTRAP_TOKEN" -e node-0 -e 127.0.0.1:6443 -e "the cluster's CA" "$DISK" --exclude '*.sh'
    run -1 grep -E 'systemctl .*(start|enable).*kubelet' "$CALLS"
}

@test "a baked node skips basePrep and takes the live cluster and token" {
    provision --bake
    reboot_as second-machine
    hook base 'exit 1'
    configure '.cluster.ca = "a later CA" | .node.taints = ["a=b:NoSchedule"]'
    BOOTSTRAP_TOKEN=zzzzzz.0123456789abcdef provision
    [ "$(jq -c '.PhaseMilliseconds | keys' "$RESULT")" = '["nodePrep"]' ]
    [ "$(cat "$DISK/etc/kubernetes/certs/ca.crt")" = "a later CA" ]
    grep zzzzzz "$DISK/var/lib/kubelet/bootstrap-kubeconfig"
    [ "$(stat -c %a "$DISK/var/lib/kubelet/bootstrap-kubeconfig")" = 600 ]
    [ "$(jq .maxPods "$DISK/etc/kubernetes/kubelet-config.json")" = 30 ]
    grep -x 'KUBELET_FLAGS=--hostname-override=node-0 --node-labels=pool=a --register-with-taints=a=b:NoSchedule' "$DISK/etc/default/kubelet"
    run -1 grep zzzzzz "$CALLS"
}

@test "live settings that differ from the baked ones are named, and nothing starts" {
    provision --bake
    reboot_as second-machine
    configure '.base.kubernetes_version = "1.35" | .base.trusted_cas = ["x"]'
    run -242 provision
    [[ $(field Error) == *'base.kubernetes_version (baked "1.34", live "1.35"), base.trusted_cas' ]]
    run -1 grep -E 'systemctl .*start' "$CALLS"
}

@test "a failing nodePrep on a baked node reports failure, beside the bake's old success" {
    provision --bake
    reboot_as second-machine
    hook node 'exit 7'
    run -243 provision
    [[ $(field Error) == *"node-prep.d/50-test exited with status 7" ]]
    run -243 "$SCRIPTS/provision_wait.sh"
}

@test "a kubelet that never worked is not left to start on a failed attempt's settings" {
    provision
    rm "$DISK/var/lib/kubelet/pki/kubelet-client-current.pem"
    hook node 'exit 1'
    run -243 provision
    grep -x 'systemctl stop kubelet' "$CALLS"
    [ ! -e "$DISK/etc/default/kubelet" ]
}

@test "any failing command in a phase fails the run" {
    rm "$SCRIPTS/sandbox-image"
    run -1 provision
    [[ $(field Output) == *sandbox-image* && $(field Output) != *"nodePrep begins"* ]]
}

@test "kubelet is the highest cached patch, or exactly the one asked for" {
    touch "$DISK"/opt/bin/kubelet-1.{34.10,34.1,35.0}
    provision
    [ "$(readlink "$DISK/opt/bin/kubelet")" = "$DISK/opt/bin/kubelet-1.34.10" ]
    configure '.base.kubernetes_version = "1.34.1"'
    provision
    [ "$(readlink "$DISK/opt/bin/kubelet")" = "$DISK/opt/bin/kubelet-1.34.1" ]
    configure '.base.kubernetes_version = "1.3"'
    run -31 provision
    [[ $(field Error) == *"no kubelet 1.3; it has: "*kubelet-1.35.0* ]]
}

@test "containerd gets the configuration of its version" {
    for pair in 1.6.20~ds1=2 v1.7.27=2 2.1.4-1=3; do
        CONTAINERD_VERSION=${pair%=*} provision --bake
        grep -x "version = ${pair#*=}" "$DISK/etc/containerd/config.toml"
        grep -F '"registry.example/pause:3.6"' "$DISK/etc/containerd/config.toml"
        rm "$SCRIPTS/base_prep.complete"
    done
    CONTAINERD_VERSION=1.5.9 run -39 provision
}

@test "extra CAs and mirrors go where the distribution looks" {
    configure '.base.trusted_cas = ["one", "two"] | .base.registry_mirrors = {"docker.io": "https://mirror.example/"}'
    provision
    [ "$(cat "$DISK/usr/local/share/ca-certificates/node-config-1.crt")" = two ]
    grep -F '[host."https://mirror.example/"]' "$DISK/etc/containerd/certs.d/docker.io/hosts.toml"
    grep -x 'override_path = false' "$DISK/etc/containerd/certs.d/docker.io/hosts.toml"
    mkdir -p "$DISK/etc/pki/ca-trust"
    stand_in update-ca-trust 'exit 1'
    run -161 provision
    [ "$(cat "$DISK/etc/pki/ca-trust/source/anchors/node-config-0.crt")" = one ]
}

@test "each way of not joining has its own code" {
    stand_in sleep true
    HTTP_STATUS=401 run -245 provision
    CURL_STATUS=6 run -52 provision
    CURL_STATUS=7 run -51 provision
    BOOTSTRAP_TOKEN='' run -241 provision
    stand_in systemctl '[[ $* != "restart kubelet" ]]'
    run -34 provision
    configure '.format = 4'
    run -241 provision
}

@test "a pool's images are pulled through its mirrors, and only a bake fails without one" {
    stand_in sleep true
    stand_in ctr 'echo "$*" >>"$DISK/pulled"; [[ $* != *r.test/gone:1 ]]'
    configure '.format = 3 | .base.images = ["r.test/gone:1", "r.test/agent:1"]'
    provision
    grep -F "cannot pull r.test/gone:1" "$LOG"
    grep -F -- "--hosts-dir $DISK/etc/containerd/certs.d r.test/agent:1" "$DISK/pulled"
    run -249 provision --bake
    [ "$(field Error)" = "cannot pull r.test/gone:1" ]
}

@test "what a hook adds to the config reaches kubelet" {
    stand_in sleep true
    hook node 'changed=$(jq ".node.labels.zone = \"2\"" "$NODE_CONFIG") && echo "$changed" >"$NODE_CONFIG"'
    provision
    grep -F -- --node-labels=pool=a,zone=2 "$DISK/etc/default/kubelet"
}

@test "a pull that stalls does not keep a node from joining" {
    stand_in ctr '[[ $* == *--help ]] || exec sleep 600'
    configure '.format = 3 | .timeout_seconds = 3 | .base.images = ["r.test/slow:1"]'
    provision --timeout 60
    grep -F "cannot pull r.test/slow:1" "$LOG"
}

@test "kubelet gets the resolver that the base phase leaves" {
    stand_in sleep true
    hook base 'install -D /dev/null "$DISK/run/systemd/resolve/resolv.conf"'
    provision
    [ "$(jq -r .resolvConf "$DISK/etc/kubernetes/kubelet-config.json")" = /run/systemd/resolve/resolv.conf ]
}
