#!/bin/bash
# Leaves Ubuntu Pro with no identity and no way to call home. Build time only.
# `pro detach` would also undo the FIPS kernel's set-up.
set -euo pipefail

systemctl mask --now {apt-news,esm-cache,ua-reboot-cmds,ua-timer,ubuntu-advantage}.service ua-timer.timer
rm -rf /etc/apt/apt.conf.d/20apt-esm-hook.conf /etc/apt/auth.conf.d/*ubuntu-advantage \
    /etc/apt/sources.list.d/ubuntu-{esm-,fips}* /etc/apt/trusted.gpg.d/ubuntu-{advantage,pro}-* \
    /var/lib/ubuntu-advantage/{private,apt-esm,messages,notices,machine-id,*.json}
