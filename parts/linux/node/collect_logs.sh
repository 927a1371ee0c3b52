#!/bin/bash
# Packs what explains a failed provisioning into one archive, for root alone. Runs on a node.
# shellcheck source-path=SCRIPTDIR
set -uo pipefail
umask 077

source "${BASH_SOURCE[0]%/*}/lib/common.sh"

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
archive=${LOG%/*}/provision-logs.tar.gz

journalctl --no-pager --boot --lines 5000 >"$folder/journal.txt" 2>&1
systemctl --no-pager --full status containerd kubelet >"$folder/units.txt" 2>&1
cp "$LOG" "$RESULT" "$ROOT"/var/log/{cloud-init-output,waagent}.log "$ROOT/etc/containerd/config.toml" \
    "$ROOT/etc/default/kubelet" "$HOME_DIR/image-version" "$folder" 2>/dev/null
tar --create --gzip --directory "$folder" . | write_file 0600 "$archive" && log "logs are in $archive"
