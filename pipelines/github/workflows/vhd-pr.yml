# The gate of a pull request: builds and tests, on the runner, those targets of the group `pr` that
# it changes. It needs no Azure account. Make the job `Images` a required check.
name: vhd pull request

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: vhd-pr-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-24.04
    outputs:
      matrix: ${{ steps.targets.outputs.VHD_MATRIX }}
      count: ${{ steps.targets.outputs.VHD_TARGET_COUNT }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          # A pull request is checked out as a merge, and compared with that merge's first parent.
          fetch-depth: 2
          persist-credentials: false
      - uses: ./.github/actions/vhd-install
        with:
          source-token: ${{ secrets.VHD_SOURCE_TOKEN }}
      - name: Lint
        run: exec vhd lint
      - name: Summarise the change
        run: |
          # The pull request that adds the workspace has nothing to be compared with.
          git cat-file -e HEAD^1:vhdbuilder/vhd.toml 2>/dev/null || exit 0
          exec vhd diff HEAD^1 . --format markdown
      - name: List the targets that it affects
        id: targets
        run: exec vhd matrix pr --affected HEAD^1 --buildable-here --format github
        env:
          # A target is left out unless its secrets are set. Add those of your own steps, here and below.
          UA_TOKEN: ${{ secrets.UA_TOKEN }}

  local:
    name: ${{ matrix.target }}
    needs: plan
    # An empty matrix is an error.
    if: needs.plan.outputs.count != '0'
    strategy:
      fail-fast: false
      max-parallel: 4
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    env:
      VHD_TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/vhd-install
        with:
          programs: packer scanner guests
          source-token: ${{ secrets.VHD_SOURCE_TOKEN }}
      - name: Build it here
        run: exec bash pipelines/scripts/as-root.sh vhd build "$VHD_TARGET" --image-version today --no-cache --out "$RUNNER_TEMP/out"
        env:
          UA_TOKEN: ${{ secrets.UA_TOKEN }}
      - name: Boot and check it
        run: exec bash pipelines/scripts/as-root.sh vhd test "$RUNNER_TEMP/out/$VHD_TARGET" --junit "$RUNNER_TEMP/out/junit.xml"
      - name: Scan it for known vulnerabilities
        run: exec bash pipelines/scripts/scan.sh "$RUNNER_TEMP/out/$VHD_TARGET"
      - name: Keep the results, but not the disk
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: ${{ matrix.target }}-${{ github.run_attempt }}
          path: |
            ${{ runner.temp }}/out/junit.xml
            ${{ runner.temp }}/out/*/*/*.json
            ${{ runner.temp }}/out/*/*/*.log
            ${{ runner.temp }}/out/*/*/*.sarif
            ${{ runner.temp }}/vhd-logs

  # The jobs above differ from run to run, so a branch's rules cannot name them.
  gate:
    name: Images
    needs: [plan, local]
    if: always()
    runs-on: ubuntu-24.04
    steps:
      - name: Judge the other jobs
        run: '[[ $PLAN == success && ($LOCAL == success || $LOCAL == skipped) ]]'
        env:
          PLAN: ${{ needs.plan.result }}
          LOCAL: ${{ needs.local.result }}
