# The first steps of every job: they install the programs that `pipelines/versions.sh` pins.
parameters:
  # Which of `packer`, `az`, `scanner` and `guests` the job needs besides `vhd`.
  - name: programs
    type: string
    default: packer az

steps:
  - checkout: self
    # A pull request is checked out as a merge, and compared with that merge's first parent.
    fetchDepth: "2"
  - task: Cache@2
    displayName: Look for a cached vhd
    inputs:
      key: vhd | "$(Agent.OS)" | pipelines/versions.sh
      path: $(Agent.TempDirectory)/vhd-tools/cached
  - bash: exec bash pipelines/scripts/install.sh vhd ${{ parameters.programs }}
    displayName: Install the programs
    env:
      VHD_SOURCE_TOKEN: $(VHD_SOURCE_TOKEN)
