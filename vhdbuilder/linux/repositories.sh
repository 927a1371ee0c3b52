#!/bin/bash
# Sets up the package sources, and reads them. Build time only.
set -euo pipefail
# shellcheck source=vhdbuilder/linux/os/debian.sh
source "$VHD_STAGING/lib/os.sh"

os_add_repositories
"$VHD_STAGING/lib/network.sh" sources
packages_refresh
