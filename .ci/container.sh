# What the heavy tests of the .deb need: a small copy of this system's release, which they boot in a
# container. It holds the libraries' packages but has not installed them, so that the tests need no
# network and still notice a dependency that the .deb does not declare.
# shellcheck shell=bash disable=SC2154 # see common.sh

need_container() {
    if ((EUID)) || ! command -v apt-get >/dev/null; then
        say "The tests of the .deb need root on Debian or Ubuntu, so they are skipped"
        return
    fi
    need_packages debootstrap systemd-container
    alone container make_container
}

make_container() {
    local folder=$cache/container name wanted=(python3-numpy)
    for name in "${build_packages[@]}"; do
        [[ $name != lib*-dev ]] || wanted+=("$name")
    done
    [[ -f $folder/run-packages && $(<"$folder/run-packages") == "${wanted[*]}" ]] && return
    if [[ ! -f $folder/run-packages ]]; then
        say "Installing a small system into $folder"
        rm -rf --one-file-system "$folder"
        quietly debootstrap --variant=minbase --include=dbus,systemd \
            "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$folder"
    fi
    quietly chroot "$folder" apt-get update
    quietly chroot "$folder" apt-get install --yes --download-only --no-install-recommends "${wanted[@]}"
    echo "${wanted[*]}" >"$folder/run-packages"
}
