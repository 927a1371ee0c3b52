#!/bin/bash
# Attaches Ubuntu Pro, for the security updates that need it. Build time only.
set -euo pipefail
# shellcheck source=vhdbuilder/linux/ubuntu/pro.sh
source "$VHD_STAGING/lib/pro.sh"

# Programs that `pro` starts, apt hooks among them, have no use for it.
token=$UA_TOKEN
unset UA_TOKEN

pro_attach "${token//[[:space:]]/}"
pro_enable esm-infra
pro_enable esm-apps
