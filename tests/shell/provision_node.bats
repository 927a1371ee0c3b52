#!/usr/bin/env bats
# When a node counts as working, what keeps it so, and what it gets for Azure.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154

bats_require_minimum_version 1.5.0
load ../fixtures/node/machine

# All that the phases have written.
node_files() {
    (cd "$DISK" && find etc var/lib/kubelet opt/bin ! -type d -printf '%p %m %l\n' -exec cat {} \; | sort)
}

@test "success needs one kubelet that stays healthy, wherever it answers" {
    stand_in sleep true
    HEALTH_URL=none run -34 provision
    [ "$(field Error)" = "kubelet is not healthy" ]
    KUBELET_PROCESS='' run -34 provision
    configure '.node.kubelet.healthzPort = 1 | .node.kubelet_flags = ["--healthz-bind-address=::1"]'
    HEALTH_URL='http://[::1]:1/healthz' provision
    configure '.node.kubelet.healthzPort = 0'
    HEALTH_URL=none provision
}

@test "a kubelet that answers but has not accepted the machine is no success, whatever its forerunner did" {
    stand_in sleep true
    provision
    KUBELET_STALLS=yes run -34 provision
}

@test "swap is turned off unless kubelet may run with it" {
    stand_in sleep true
    provision
    grep -x SWAP=off "$DISK/etc/default/kubelet"
    for allowance in '.node.kubelet.failSwapOn = false' '.node.kubelet = {} | .node.kubelet_flags = ["--fail-swap-on=false"]'; do
        configure "$allowance"
        provision
        run -1 grep SWAP "$DISK/etc/default/kubelet"
    done
}

@test "only the bridge masquerades, and spares the cluster's pods or else the private ranges" {
    stand_in sleep true
    provision
    grep '^MASQUERADE_EXCEPT=10.0.0.0/8,172' "$DISK/etc/default/kubelet"
    configure '.cluster.pod_cidrs = ["10.244.0.0/16", "fd00::/56"]'
    provision
    grep -x MASQUERADE_EXCEPT=10.244.0.0/16,fd00::/56 "$DISK/etc/default/kubelet"
    configure '.base.network_plugin = "none"'
    provision
    run -1 grep MASQUERADE "$DISK/etc/default/kubelet"
}

@test "a refused token does not even stop a working kubelet" {
    stand_in sleep true
    provision
    before=$(node_files)
    rm "$CALLS"
    configure '.cluster.ca = "another" | .node.kubelet.maxPods = 1'
    BOOTSTRAP_TOKEN=zzzzzz.0123456789abcdef HTTP_STATUS=401 run -245 provision
    [ "$(node_files)" = "$before" ]
    run -1 grep -E 'systemctl (stop|restart) kubelet' "$CALLS"
}

@test "a working node is put back after a failure at any point, and after a power cut" {
    stand_in sleep true
    provision
    before=$(node_files)
    configure '.base.registry_mirrors = {"a.test": "https://b.test"} | .base.network_plugin = "none" | .node.name = "other"'
    export BOOTSTRAP_TOKEN=zzzzzz.0123456789abcdef
    HEALTH_URL=none run -34 provision
    [ "$(node_files)" = "$before" ]
    [ "$(grep 'systemctl.* kubelet$' "$CALLS" | grep -v 'show\|status' | tail -n 1)" = 'systemctl --no-block start kubelet' ]
    hook node 'kill -KILL $PPID'
    run provision
    [ "$(node_files)" = "$before" ]

    rm -r "$SCRIPTS/node-prep.d"
    NODE_CONFIG=$SCRIPTS/node-config.json HEALTH_URL=none run -34 "$SCRIPTS/provision.sh" node
    [ "$(node_files)" != "$before" ]
    reboot_as first-machine
    bash -c 'source "$0/lib/previous.sh" && restore_previous' "$SCRIPTS"
    [ "$(node_files)" = "$before" ]

    provision
    grep zzzzzz "$DISK/var/lib/kubelet/pki/kubelet-client-current.pem"
    [ -z "$(ls "$DISK/var/lib/vhd-provision")" ]
}

@test "azure.json is for root alone, and its secret is nowhere else" {
    stand_in sleep true
    configure '.format = 2 | .azure = {acr: true, cloud_config: {aadClientId: "an-id"}}'
    run -241 provision
    export NODE_CLIENT_SECRET='a~secret.of_the-node'
    run -248 provision
    install /dev/null "$DISK/opt/bin/azure-acr-credential-provider-1.36.5"
    hook node 'echo "$NODE_CLIENT_SECRET" >&2'
    provision
    [ "$(jq -r .aadClientSecret "$DISK/etc/kubernetes/azure.json")" = "$NODE_CLIENT_SECRET" ]
    [ "$(stat -c %a "$DISK/etc/kubernetes/azure.json")" = 600 ]
    [ -x "$DISK/var/lib/kubelet/credential-provider/acr-credential-provider" ]
    grep -e '--cloud-provider=external --image-credential-provider-bin-dir' "$DISK/etc/default/kubelet"
    run -1 grep -F "$NODE_CLIENT_SECRET" "$RESULT" "$CALLS" "$DISK/etc/default/kubelet"
}

@test "a machine that takes over keeps the node's certificate, and needs no token" {
    local certificate=$DISK/var/lib/kubelet/pki/kubelet-client-current.pem
    stand_in sleep true
    stand_in curl 'echo "$*" >>"$DISK/asked"; printf 200'
    export BOOTSTRAP_TOKEN='' NODE_KEEPS_IDENTITY=yes
    run -241 provision
    [ "$(field Error)" = "the node has no certificate to keep" ]
    mkdir -p "${certificate%/*}"
    echo earlier >"$certificate"
    stand_in systemctl '[[ $* != *MainPID* ]] || { install -D /dev/null "$DISK/var/lib/kubelet/device-plugins/kubelet.sock" && echo 7; }'
    provision
    [ "$(<"$certificate")" = earlier ]
    grep -F -- "--cert $certificate" "$DISK/asked"
    [ "$(jq -c '.users[0].user | keys' "$DISK/var/lib/kubelet/bootstrap-kubeconfig")" = '["client-certificate","client-key"]' ]
}

@test "kubelet must stay healthy for a second" {
    stand_in sleep 'echo "sleep $1" >>"$CALLS"'
    provision
    [ "$(sed -n '/healthz/,$ s/^sleep //p' "$CALLS" | xargs)" = "0.5 0.5" ]
}
