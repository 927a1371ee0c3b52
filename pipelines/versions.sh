# shellcheck shell=bash disable=SC2034
# The programs that jobs install. For an empty value, a job takes the one on its PATH.

# `URL#COMMIT` of a git repository, to compile it, or `URL#SHA256` of a Linux binary.
VHD_SOURCE=

PACKER_VERSION=1.9.5
# That of its linux_amd64.zip, from the SHA256SUMS at https://releases.hashicorp.com/packer/.
PACKER_SHA256=6f8272658a6d606583c2b3deaad272233db6e84a6ee651bf17a0d46d8cea4a9c

# From PyPI.
AZURE_CLI_VERSION=2.91.0

# `grype` or `trivy`. Without one, jobs scan no image.
SCANNER=
SCANNER_VERSION=
# That of its Linux tar.gz for amd64, from the checksums.txt of its release on GitHub.
SCANNER_SHA256=
