#!/bin/bash
# Times `vhd` beside plain Packer, and writes out/bench.json. `./dev bench` runs it, with $VHD set.
# docs/performance.md gives the method.
#
#   run.sh [ROUNDS [ROUNDS_UNDER_QEMU]]
set -euo pipefail
export LC_ALL=C

BENCH=$(dirname "$(realpath "$0")")
WORK=$(mktemp -d)
readonly BENCH WORK ROUNDS=${1:-5} QEMU_ROUNDS=${2:-3}
readonly RESULT=$BENCH/../../out/bench.json
readonly TARGET=debian-12-gen2
# What AgentBaker uploads for one image.
readonly FILES=138 BYTES=4700000
trap 'rm -rf "$WORK"' EXIT
cd "$WORK"

record() {
    jq --null-input --compact-output --arg name "$1" --argjson seconds "$2" '{$name, $seconds}' |
        tee -a "$WORK/samples" >&2
}

# quietly COMMAND...: shows its output only if it fails.
quietly() {
    "$@" >"$WORK/log" 2>&1 || { tail -n 40 "$WORK/log" >&2 && return 1; }
}

# measure NAME COMMAND...: leaves its time in ELAPSED too.
measure() {
    local start=$EPOCHREALTIME
    quietly "${@:2}"
    ELAPSED=$(awk "BEGIN { print $EPOCHREALTIME - $start }")
    record "$1" "$ELAPSED"
}

build() {
    "$VHD" build "$TARGET" --overwrite --image-version "$@"
}

# pad FOLDER COUNT BYTES: maps that many files of that size in all.
pad() {
    local number
    mkdir -p "$1/parts/padding"
    for ((number = 0; number < $2; number++)); do
        head -c $(($3 * 3 / 4 / $2)) /dev/urandom | base64 >"$1/parts/padding/$number"
    done
    printf '\n[[file]]\nfrom = "parts/padding"\nto = "/opt/padding"\nstage = "node"\nwhen.family = "linux"\n' \
        >>"$1/vhdbuilder/vhd.toml"
}

make_workspaces() {
    local sources
    quietly "$VHD" init --eject plain
    mapfile -t sources < <("$VHD" -C plain plan "$TARGET" --builder qemu --format json |
        jq --raw-output '.files[].from | select(test("^(parts|vhdbuilder)/")) | "plain/" + .')
    pad plain $((FILES - ${#sources[@]})) $((BYTES - $(cat "${sources[@]}" | wc -c)))
    cp -r plain rebooting
    printf '[[step]]\nname = "forced-%s"\nreboot = true\n%s\nwhen.family = "linux"\n' \
        1 'after = "os-reboot"' 2 'after = "components"' >>rebooting/vhdbuilder/vhd.toml
}

measure_growth() {
    local files round
    quietly "$VHD" init --eject today
    cp -r today tenfold
    files=$(find today/parts today/vhdbuilder -type f | wc -l)
    pad tenfold $((9 * files)) $((9 * $(find today/parts today/vhdbuilder -type f -exec cat {} + | wc -c)))
    for ((round = 0; round < ROUNDS; round++)); do
        measure plan_today "$VHD" -C today matrix
        measure plan_tenfold "$VHD" -C tenfold matrix
    done
}

measure_default_builder() (
    local round
    cd plain
    quietly build 202601.01.0
    jq '{default_builder: .builder, packer: .tools.packer}' "out/$TARGET/202601.01.0/build.json" >"$WORK/setting"
    for ((round = 1; round <= ROUNDS; round++)); do
        rm -rf out
        measure cold build 202601.01.0 --no-cache
        echo "# edit $round" >>parts/linux/node/provision.sh
        measure edit build 202601.01.0
        measure restamp build "202601.01.$round"
        measure unchanged build "202601.01.$round"
    done
)

# `vhd` prepares the base and the package cache, and the stand-in runs plain Packer on them.
measure_reference() {
    rm -f "$WORK/reference"
    "$VHD" plan "$TARGET" --builder qemu --format json >"$WORK/plan.json"
    REAL_PACKER=$(command -v packer) PATH=$BENCH/lender:$PATH ARRANGEMENT=$1 PLAN=$WORK/plan.json \
        REPORT=$WORK/reference build 202601.01.0 --builder qemu --no-cache >"$WORK/log" 2>&1 || true
    [[ -s $WORK/reference ]] || { tail -n 40 "$WORK/log" >&2 && return 1; }
    record "$1" "$(jq .seconds "$WORK/reference")"
    record "$1_outside_scripts" "$(jq '.seconds - .in_scripts' "$WORK/reference")"
}

measure_qemu() (
    local round
    cd rebooting
    for ((round = 0; round < QEMU_ROUNDS; round++)); do
        measure_reference baseline
        measure qemu build 202601.01.0 --builder qemu --no-cache
        record qemu_outside_scripts "$(jq --argjson all "$ELAPSED" \
            '$all - ([.steps[] | select(.name | test("^forced-|reboot") | not).seconds] | add)' \
            "out/$TARGET/202601.01.0/build.json")"
        measure_reference tuned
    done
)

report() {
    mkdir -p "${RESULT%/*}"
    jq --slurp --slurpfile setting "$WORK/setting" --argjson doctor "$("$VHD" doctor --format json)" '
        def median: sort | (.[length / 2 | floor] + .[(length - 1) / 2 | floor]) / 2;
        (group_by(.name) | map({key: .[0].name, value: map(.seconds)}) | from_entries) as $samples |
        ($samples | map_values(median)) as $s |
        {
            ratios: {
                qemu_overhead: ($s.baseline_outside_scripts / $s.qemu_outside_scripts),
                tuned: ($s.qemu / $s.tuned),
                cold: ($s.baseline / $s.cold),
                edit: ($s.baseline / $s.edit),
                restamp: ($s.baseline / $s.restamp),
                unchanged: ($s.baseline / $s.unchanged),
                growth: ($s.plan_tenfold / $s.plan_today)
            } | map_values(. * 100 | round / 100),
            medians: $s,
            $samples,
            qemu_accelerator: $doctor.qemu_accelerator
        } + $setting[0]' "$WORK/samples" >"$RESULT"
    jq --raw-output '"Medians, in seconds", (.medians | to_entries[] | "  \(.key): \(.value)"),
        "Ratios", (.ratios | to_entries[] | "  \(.key): \(.value)"),
        "Default builder: \(.default_builder). QEMU accelerator: \(.qemu_accelerator).",
        "The baseline pauses for 120 s."' "$RESULT"
}

make_workspaces
measure_growth
measure_default_builder
measure_qemu
report
