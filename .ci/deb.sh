# ./run deb [MESON OPTION]... builds dist/stoker_VERSION_ARCHITECTURE.deb for this release of Debian
# or Ubuntu, from the files that Git does not ignore. The packaging is in debian/ beside this.
# shellcheck shell=bash disable=SC2154 # see common.sh

# Copies the sources, and puts the packaging where dpkg looks for it.
stage_sources() {
    local version maintainer
    git ls-files -z --cached --others --exclude-standard |
        tar --create --null --ignore-failed-read --files-from - | tar --extract --directory "$1"
    cp -r .ci/debian "$1"
    version=$(sed -n "s/^  version: '\(.*\)',$/\1/p" meson.build)
    maintainer="${DEBFULLNAME:-Stoker} <${DEBEMAIL:-stoker@localhost}>"
    local control packages=${build_packages[*]}
    control=$(<.ci/debian/control)
    control=${control/@maintainer@/"$maintainer"}
    echo "${control/@build_packages@/"${packages// /, }"}" >"$1/debian/control"
    printf 'stoker (%s) unstable; urgency=medium\n\n  * Release %s.\n\n -- %s  %s\n' \
        "$version" "$version" "$maintainer" "$(date -R)" >"$1/debian/changelog"
}

# With the system's Python and Meson, whatever comes first on the PATH. nvcc is still found.
build_deb() {
    local scratch=$root/build/deb
    rm -rf "$scratch"
    mkdir -p "$scratch/stoker" dist
    stage_sources "$scratch/stoker"
    say "Building the package in build/deb"
    (
        cd "$scratch/stoker" || exit
        PATH=/usr/bin:$PATH MESON_OPTIONS=$* quietly env -u PYTHONPATH -u LD_LIBRARY_PATH \
            dpkg-buildpackage --build=binary --no-sign --jobs="$jobs"
    )
    local package=("$scratch"/stoker_*.deb)
    mv "${package[0]}" dist/
    echo "dist/${package[0]##*/}"
}

command -v dpkg >/dev/null || die "a .deb is built on Debian or Ubuntu; elsewhere use \`meson install\`"
need_packages "${build_packages[@]}" build-essential debhelper dh-python git
alone deb build_deb "$@"
