#!/bin/bash
# Compares files with the lists that `vhd test` made from build.json. Runs in the guest under test.
set -uo pipefail
cd "${VHD_BUILD_RECORD%/*}" || exit

[[ -s sums ]] || exit 0
mapfile -t paths < <(cut -d' ' -f2- modes)
stat --dereference --format '%a %n' -- "${paths[@]}" >actual-modes 2>/dev/null
wrong_modes=$(grep -vxFf actual-modes modes | sed -E 's/^([0-7]+) (.*)/\2: mode is not \1/')
[[ -z $wrong_modes ]] || echo "$wrong_modes"
sha256sum --check --quiet sums 2>/dev/null && [[ -z $wrong_modes ]]
