#!/bin/sh
# The container's first process. Lets the user $1 in, as cloud-init does in a VM but seconds
# sooner, and then becomes systemd.
set -eu
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

id "$1" >/dev/null 2>&1 || useradd --create-home --shell /bin/bash --password '*' "$1"
install -d -m 0700 -o "$1" -g "$1" "/home/$1/.ssh"
install -m 0600 -o "$1" -g "$1" /run/vhd-seed/key.pub "/home/$1/.ssh/authorized_keys"
# The file that cloud-init would write, so that one generalisation serves every builder.
echo "$1 ALL=(ALL) NOPASSWD:ALL" >/etc/sudoers.d/90-cloud-init-users
chmod 0440 /etc/sudoers.d/90-cloud-init-users
[ -e /etc/ssh/ssh_host_ed25519_key ] || ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ssh_host_ed25519_key

# Until user sessions are allowed, sshd would accept a connection and refuse the login.
for unit in ssh sshd; do
    mkdir -p "/run/systemd/system/$unit.service.d"
    printf '[Unit]\nAfter=systemd-user-sessions.service\n' >"/run/systemd/system/$unit.service.d/vhd.conf"
done

exec /sbin/init cloud-init=disabled systemd.mask=systemd-networkd-wait-online.service
