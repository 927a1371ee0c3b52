#!/bin/bash
# Keeps a root's units off the network, the clock and the kernel settings, which are its host's. Build time only.
set -euo pipefail

systemctl --quiet --no-reload mask systemd-networkd.{service,socket} systemd-{networkd-wait-online,resolved,timesyncd}.service \
    systemd-sysctl.service nftables.service
[[ ! -e /etc/systemd/system/forget-ports.service ]] || systemctl --quiet --no-reload enable forget-ports.service
# It stays installed, since builds, `vhd shell` and `vhd test` start it to log in.
systemctl --quiet --no-reload disable ssh.service ssh.socket
# Whoever starts the machine fills it.
rm -f /etc/resolv.conf
install -m 0644 /dev/null /etc/resolv.conf
