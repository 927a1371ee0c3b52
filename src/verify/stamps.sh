#!/bin/bash
# Checks that the image says what build.json says. Runs in the guest under test.
set -euo pipefail
cd /opt/azure/containers

grep -qxF "IMAGE_VERSION=$IMAGE_VERSION" image-version || { echo "image-version has: $(<image-version)" && exit 1; }
[[ $(sha256sum <image-bom.json) == "$BOM_SHA256  -" ]] || { echo "image-bom.json is not the one recorded" && exit 1; }
