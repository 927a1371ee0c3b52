name: Install vhd
description: Installs vhd and other programs, in the versions of pipelines/versions.sh.

inputs:
  programs:
    description: Which of `packer`, `az`, `scanner` and `guests` to install besides vhd.
    default: ""
  source-token:
    description: A token that can read the repository in VHD_SOURCE, if that is private.
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: ${{ runner.temp }}/vhd-tools/cached
        key: vhd-${{ runner.os }}-${{ runner.arch }}-${{ hashFiles('pipelines/versions.sh') }}
    - name: Install the programs
      shell: bash
      env:
        PROGRAMS: ${{ inputs.programs }}
        VHD_SOURCE_TOKEN: ${{ inputs.source-token }}
      run: |
        read -ra programs <<<"$PROGRAMS"
        exec bash pipelines/scripts/install.sh vhd "${programs[@]}"
