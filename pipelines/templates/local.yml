# Builds and tests each target on an agent of its own, without Azure. It follows a job `plan`, whose
# step `local` ran `vhd matrix --buildable-here --format ado`. The agent needs sudo.
parameters:
  - name: maxParallel
    type: number
    default: "4"

jobs:
  - job: local
    displayName: On the agent
    dependsOn: plan
    # An empty matrix would still run one job.
    condition: and(succeeded(), ne(dependencies.plan.outputs['local.VHD_TARGET_COUNT'], '0'))
    strategy:
      matrix: $[ dependencies.plan.outputs['local.VHD_MATRIX'] ]
      maxParallel: ${{ parameters.maxParallel }}
    timeoutInMinutes: "180"
    variables:
      VHD_OUT: $(Agent.TempDirectory)/out
    steps:
      - template: agent.yml
        parameters:
          programs: packer scanner guests
      - bash: exec bash pipelines/scripts/as-root.sh vhd build "$VHD_TARGET" --image-version today --no-cache --out "$VHD_OUT"
        displayName: Build it here
        env:
          UA_TOKEN: $(UA_TOKEN)
      - bash: exec bash pipelines/scripts/as-root.sh vhd test "$VHD_OUT/$VHD_TARGET" --junit "$VHD_OUT/junit.xml"
        displayName: Boot and check it
      - bash: exec bash pipelines/scripts/scan.sh "$VHD_OUT/$VHD_TARGET"
        displayName: Scan it for known vulnerabilities
      - template: results.yml
