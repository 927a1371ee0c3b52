# A release of one OS family: the version is chosen once, and every target gets it.
name: vhd release

on:
  schedule:
    # Linux, on Mondays. The OS has new patches even when the repository has no new commit.
    - cron: "0 2 * * 1"
    # Windows, on the first day that is always after Patch Tuesday. FAMILY below repeats this text.
    # The base is pinned: raise it in windows_settings.json first, or this repeats the old patch level.
    - cron: "0 18 15 * *"
  workflow_dispatch:
    inputs:
      family:
        description: The family to release
        type: choice
        options: [linux, windows]
      targets:
        description: A group, a target or a glob
        default: release
      hotfix-of:
        description: For a hotfix, the released version

permissions:
  contents: read
  id-token: write

# Two releases at once could choose the same version.
concurrency: vhd-release

defaults:
  run:
    shell: bash

env:
  # Typed by whoever starts the run, so scripts get them as variables and never as text.
  FAMILY: ${{ inputs.family || (github.event.schedule == '0 18 15 * *' && 'windows') || 'linux' }}
  VHD_SELECTOR: ${{ inputs.targets || 'release' }}
  HOTFIX_OF: ${{ inputs.hotfix-of }}
  AZURE_CLIENT_ID: ${{ vars.AZURE_CLIENT_ID }}
  AZURE_TENANT_ID: ${{ vars.AZURE_TENANT_ID }}
  SUBSCRIPTION_ID: ${{ vars.SUBSCRIPTION_ID }}
  AZURE_RESOURCE_GROUP_NAME: ${{ vars.AZURE_RESOURCE_GROUP_NAME }}
  SIG_GALLERY_NAME: ${{ vars.SIG_GALLERY_NAME }}
  PACKER_BUILD_LOCATION: ${{ vars.PACKER_BUILD_LOCATION }}
  REPLICATIONS: ${{ vars.REPLICATIONS }}
  CLASSIC_BLOB: ${{ vars.CLASSIC_BLOB }}
  # These become tags on Azure.
  BUILD_ID: ${{ github.run_id }}
  BUILD_NUMBER: ${{ github.run_number }}
  BUILD_DEFINITION_NAME: ${{ github.workflow }}
  BRANCH: ${{ github.ref }}

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.targets.outputs.VHD_MATRIX }}
      version: ${{ steps.version.outputs.VHD_VERSION }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/vhd-install
        with:
          programs: packer az
          source-token: ${{ secrets.VHD_SOURCE_TOKEN }}
      - name: Lint
        run: exec vhd lint
      - name: List the targets
        id: targets
        run: exec vhd matrix "$VHD_SELECTOR" --family "$FAMILY" --format github --fail-if-empty
      - name: Choose the version
        id: version
        run: exec bash .github/scripts/vhd-signed-in.sh vhd release next "$VHD_SELECTOR" --family "$FAMILY" --hotfix "$HOTFIX_OF"
      - name: Check Azure before any VM is made
        # `--jobs` is `max-parallel` below.
        run: exec bash .github/scripts/vhd-signed-in.sh vhd doctor --builder azure "$VHD_SELECTOR" --family "$FAMILY" --image-version "$VHD_VERSION" --jobs 4

  image:
    name: ${{ matrix.target }}
    needs: plan
    strategy:
      fail-fast: false
      # Each takes one VM's worth of the region's quota.
      max-parallel: 4
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ubuntu-24.04
    # Keep this below the age at which `vhd gc` takes a build for dead.
    timeout-minutes: 360
    env:
      VHD_TARGET: ${{ matrix.target }}
      IMAGE_VERSION: ${{ needs.plan.outputs.version }}
      VHD_RUN_ID: ${{ github.run_id }}-${{ strategy.job-index }}-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/vhd-install
        with:
          programs: packer az scanner
          source-token: ${{ secrets.VHD_SOURCE_TOKEN }}
      - name: Build a candidate
        # A build that hangs must leave the job time to clean up.
        timeout-minutes: 300
        run: exec bash .github/scripts/vhd-signed-in.sh vhd build "$VHD_TARGET" --builder azure --locked --image-version "$IMAGE_VERSION" --out "$RUNNER_TEMP/out"
        env:
          # Runners share addresses, and with them GitHub's limit on fetching Packer's plugin.
          PACKER_GITHUB_API_TOKEN: ${{ github.token }}
          # A secret reaches `vhd` only if it is named here. Add those of your own steps.
          UA_TOKEN: ${{ secrets.UA_TOKEN }}
      - name: Boot and check it
        run: exec bash .github/scripts/vhd-signed-in.sh vhd test "$RUNNER_TEMP/out/$VHD_TARGET" --junit "$RUNNER_TEMP/out/junit.xml"
      - name: Scan it for known vulnerabilities
        run: exec bash pipelines/scripts/scan.sh "$RUNNER_TEMP/out/$VHD_TARGET"
      - name: Publish it
        run: exec bash .github/scripts/vhd-signed-in.sh vhd publish "$RUNNER_TEMP/out/$VHD_TARGET"
      # The runner kills a cancelled step long before Packer could clean up.
      - name: Delete temporary resources
        if: always()
        run: exec bash .github/scripts/vhd-signed-in.sh vhd gc --run "$VHD_RUN_ID" --delete
      - name: Keep the records
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.target }}-${{ github.run_attempt }}
          path: |
            ${{ runner.temp }}/out
            ${{ runner.temp }}/vhd-logs
