#!/bin/bash
# Times `vhd` beside mkosi and plain Packer, and writes out/bench.json. `./dev bench` runs it, with $VHD and
# $MKOSI_HOME set. docs/performance.md gives the method.
#
#   run.sh [ROUNDS [LONG_ROUNDS]]
#   run.sh quick
# shellcheck source-path=SCRIPTDIR
set -euo pipefail
export LC_ALL=C

BENCH=$(dirname "$(realpath "$0")")
WORK=$(mktemp -d)
MODE=whole
[[ ${1:-} != quick ]] || { MODE=quick && set -- 3 1; }
readonly BENCH WORK MODE ROUNDS=${1:-5} LONG_ROUNDS=${2:-3}
readonly RESULT=$BENCH/../../out/bench.json
readonly TARGET=debian-12-gen2 VERSION=202601.01.0
# What AgentBaker uploads for one image.
readonly FILES=138 BYTES=4700000
trap 'jobs -p | xargs -r kill; rm -rf "$WORK"' EXIT
cd "$WORK"
# Its layers are removed for the builds from nothing.
export VHD_CACHE_DIR=$WORK/cache

source "$BENCH/mkosi.sh"
source "$BENCH/pool.sh"

record() {
    jq --null-input --compact-output --arg name "$1" --argjson seconds "$2" '{$name, $seconds}' |
        tee -a "$WORK/samples" >&2
}

# quietly COMMAND...: shows its output only if it fails.
quietly() {
    "$@" >"$WORK/log" 2>&1 || { tail -n 40 "$WORK/log" >&2 && return 1; }
}

# measure NAME COMMAND...: leaves its time in ELAPSED too. It does not pay for what others have left unwritten.
measure() {
    sync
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
    cp -r plain pool
    cp -r plain large
    printf '[[set]]\nwhen.os = "debian"\ndisk_gb = 30\n' >>large/vhdbuilder/vhd.toml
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

# edit SCRIPT: one that no earlier build has seen.
edit() {
    echo "# $EPOCHREALTIME" >>"$1"
}

# The first build on each side fills its package cache.
measure_from_nothing() (
    local round
    cd plain
    quietly build "$VERSION"
    jq '{default_builder: .builder, packer: .tools.packer}' "out/$TARGET/$VERSION/build.json" >"$WORK/setting"
    make_mkosi_project "$PWD"
    quietly mkosi build
    for ((round = 0; round < LONG_ROUNDS; round++)); do
        rm -rf out "$VHD_CACHE_DIR/layers" "$WORK"/mkosi/mkosi.{cache,output}/*
        measure fresh build "$VERSION"
        measure mkosi_fresh mkosi build
    done
)

measure_edits() (
    local round script=parts/linux/node/provision.sh
    (cd large && quietly build "$VERSION" --quick)
    for ((round = 1; round <= ROUNDS; round++)); do
        cd "$WORK/plain"
        rm -rf out
        measure cold build "$VERSION" --no-cache
        edit "$script"
        measure quick build "$VERSION" --quick
        edit "$script"
        measure edit build "$VERSION"
        measure restamp build "202601.01.$round"
        measure unchanged build "202601.01.$round"
        edit "$WORK/mkosi/mkosi.extra/opt/azure/containers/provision.sh"
        measure mkosi_edit mkosi --force build
        cd "$WORK/large"
        edit "$script"
        measure quick_large build "$VERSION" --quick
    done
)

join_into() {
    "$VHD" test --join --format json "${@:2}" >"$1"
}

# measure_join NAME IMAGE FLAG...
measure_join() {
    local result=$WORK/joined.json
    measure "test_$1" join_into "$result" "${@:2}"
    ! jq --exit-status '.provision.Output | contains("cannot pull")' "$result" >/dev/null || { cat "$result" >&2 && return 1; }
    record "provision_$1" "$(jq '.phases[] | select(.name == "provision").seconds' "$result")"
}

measure_nodes() {
    local round image=out/$TARGET/$VERSION
    cd "$WORK/pool"
    make_pool
    quietly build "$VERSION" --pis pool.toml
    for ((round = 0; round < LONG_ROUNDS; round++)); do
        measure test_native "$VHD" test "$image" --native
        measure_join default "$image"
        measure_join plain "$image" --node-config pool.toml
        measure_join baked "$image/pis/pool" --node-config pool.toml
    done
    cd "$WORK"
}

# `vhd` prepares the base and the package cache, and the stand-in runs plain Packer on them.
measure_reference() {
    rm -f "$WORK/reference"
    "$VHD" plan "$TARGET" --builder qemu --format json >"$WORK/plan.json"
    REAL_PACKER=$(command -v packer) PATH=$BENCH/lender:$PATH ARRANGEMENT=$1 PLAN=$WORK/plan.json \
        REPORT=$WORK/reference build "$VERSION" --builder qemu --no-cache >"$WORK/log" 2>&1 || true
    [[ -s $WORK/reference ]] || { tail -n 40 "$WORK/log" >&2 && return 1; }
    record "$1" "$(jq .seconds "$WORK/reference")"
    record "$1_outside_scripts" "$(jq '.seconds - .in_scripts' "$WORK/reference")"
}

measure_qemu() (
    local round
    cd rebooting
    for ((round = 0; round < LONG_ROUNDS; round++)); do
        measure_reference baseline
        measure qemu build "$VERSION" --builder qemu --no-cache
        record qemu_outside_scripts "$(jq --argjson all "$ELAPSED" \
            '$all - ([.steps[] | select(.name | test("^forced-|reboot") | not).seconds] | add)' \
            "out/$TARGET/$VERSION/build.json")"
        measure_reference tuned
    done
)

report() {
    mkdir -p "${RESULT%/*}"
    jq --slurp --slurpfile setting "$WORK/setting" --argjson doctor "$("$VHD" doctor --format json)" \
        --arg mkosi "$(mkosi --version)" '
        def median: sort | (.[length / 2 | floor] + .[(length - 1) / 2 | floor]) / 2;
        (group_by(.name) | map({key: .[0].name, value: map(.seconds)}) | from_entries) as $samples |
        ($samples | map_values(median)) as $s |
        def ratio($one; $other): if $one and $other then $one / $other * 100 | round / 100 else null end;
        {
            ratios: {
                mkosi_edit: ratio($s.mkosi_edit; $s.quick),
                mkosi_edit_whole: ratio($s.mkosi_edit; $s.edit),
                mkosi_fresh: ratio($s.mkosi_fresh; $s.fresh),
                large_disk: ratio($s.quick_large; $s.quick),
                pis_gain: ratio($s.provision_plain; $s.provision_baked),
                qemu_overhead: ratio($s.baseline_outside_scripts; $s.qemu_outside_scripts),
                tuned: ratio($s.qemu; $s.tuned),
                cold: ratio($s.baseline; $s.cold),
                edit: ratio($s.baseline; $s.edit),
                restamp: ratio($s.baseline; $s.restamp),
                unchanged: ratio($s.baseline; $s.unchanged),
                growth: ratio($s.plan_tenfold; $s.plan_today)
            } | with_entries(select(.value)),
            mkosi: $mkosi,
            medians: $s,
            $samples,
            qemu_accelerator: $doctor.qemu_accelerator
        } + $setting[0]' "$WORK/samples" >"$RESULT"
    jq --raw-output '"Medians, in seconds", (.medians | to_entries[] | "  \(.key): \(.value)"),
        "Ratios", (.ratios | to_entries[] | "  \(.key): \(.value)"),
        "Default builder: \(.default_builder). QEMU accelerator: \(.qemu_accelerator).",
        (select(.medians.baseline) | "The baseline pauses for 120 s.")' "$RESULT"
}

make_workspaces
measure_growth
measure_from_nothing
measure_edits
if [[ $MODE == whole ]]; then
    measure_nodes
    measure_qemu
fi
report
