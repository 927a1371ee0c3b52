#!/bin/bash
# Scans a build, if pipelines/versions.sh names a scanner, and writes `release-notes.txt` beside its folder.
# `[scan]` in the workspace says which findings fail it.
#
#   scan.sh BUILD
set -euo pipefail

# shellcheck source=pipelines/versions.sh
source "$(dirname "${BASH_SOURCE[0]}")/../versions.sh"

status=0
if [[ -n ${SCANNER:-} ]]; then
    vhd scan "$1" --scanner "$SCANNER" --save || status=$?
else
    echo 'The image is not scanned. To scan it, set SCANNER in pipelines/versions.sh.' >&2
fi
notes=$(vhd release notes "$1")
printf '%s\n' "$notes" >"$(dirname "$1")/release-notes.txt"
exit "$status"
