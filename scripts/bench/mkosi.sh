# shellcheck shell=bash
# The same image by mkosi, set up for speed. Sourced by run.sh.

mkosi() {
    PYTHONPATH=$MKOSI_HOME/python /usr/bin/python3 -m mkosi --directory "$WORK/mkosi" "$@"
}

# make_mkosi_project WORKSPACE: from what `vhd` renders there, and the packages of the image that it has built.
make_mkosi_project() (
    local built=$1/out/$TARGET/$VERSION rendered=$WORK/rendered/$TARGET stage list
    quietly "$VHD" -C "$1" render "$TARGET" --image-version "$VERSION" --builder nspawn --out "$WORK/rendered"
    cp -r "$BENCH/mkosi" "$WORK/"
    cd "$WORK/mkosi" || exit
    mkdir cached mkosi.{extra,cache,pkgcache,output}
    for stage in "$rendered"/vhd-*.tar; do
        case $stage in
        */vhd-os.tar | */vhd-components.tar) tar --extract --file "$stage" --directory cached ;;
        *) tar --extract --file "$stage" --directory mkosi.extra ;;
        esac
    done
    cp "$BENCH/step.sh" cached/var/lib/vhd-build/
    # mkosi installs those packages itself.
    list=cached/var/lib/vhd-build/components/list.json
    jq '.packages |= map(select(.placement != "install"))' "$list" >list.json
    mv list.json "$list"
    printf '%s\n' '[Build]' "ToolsTree=$MKOSI_HOME/tree" "WorkspaceDirectory=$WORK/mkosi-work" '[Content]' \
        "Packages=$(jq --raw-output '[.components[] | select(.purl // "" | startswith("pkg:deb/")).name] | join(",")' "$built/sbom.cdx.json")" \
        >mkosi.local.conf
)
