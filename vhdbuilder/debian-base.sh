#!/bin/bash
# Makes a bootstrapped Debian behave like a cloud image. Runs once, inside the new system.
set -euo pipefail

systemctl enable systemd-networkd.service systemd-resolved.service
ln -sf ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
echo 'LANG=C.UTF-8' >/etc/default/locale

cat >/etc/cloud/cloud.cfg.d/90-base.cfg <<'END'
datasource_list: [Azure, NoCloud, None]
locale: false
apt:
  preserve_sources_list: true
END
