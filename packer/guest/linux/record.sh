#!/bin/bash
# Stamps the image, and sets the stamps aside for the host. Build time only.
set -euo pipefail

readonly STAMPS=/opt/azure/containers

mkdir -p "$STAMPS"
echo "IMAGE_VERSION=$IMAGE_VERSION" >"$STAMPS/image-version"
jq -n '{sku: env.VHD_SKU, imageVersion: env.IMAGE_VERSION, imageBom: []}' >"$STAMPS/image-bom.json"
install -m 0644 "$STAMPS/image-version" "$STAMPS/image-bom.json" "$VHD_STAGING/out/"
