# ./run bench FOLDER [OPTION]...
# shellcheck shell=bash disable=SC2154 # see common.sh

# Each of these has an environment of its own, $cache/peers/NAME, which also sees $venv's packages.
# So all race with the same PyTorch, and none can change what the tests use.
declare -A peer_packages=(
    [dali]="nvidia-dali-cuda130==2.4.0"
    [ffcv]="ffcv==1.0.2 numba"
    [kornia]="kornia==0.9.2 kornia-rs==0.2.0"
    [pillow-simd]="pillow-simd==12.1.1.post0"
    [spdl]="spdl==0.8.0 spdl-io==0.8.0"
    [turboloader]="turboloader==2.39.0"
    [webdataset]="webdataset==1.0.2"
)

# FFCV uses two of OpenCV's libraries. Debian's libopencv-dev would install and load them all.
prepare_ffcv() {
    need_packages g++ libopencv-imgproc-dev libturbojpeg0-dev || return
    pkg-config --exists opencv4 && return
    mkdir "$1/opencv2"
    printf '#include <%s>\n' iostream opencv2/{core,imgproc}.hpp >"$1/opencv2/opencv.hpp"
    printf '%s\n' 'Name: OpenCV' 'Description: core and imgproc' 'Version: 4' \
        "Cflags: -I$1 -I/usr/include/opencv4" 'Libs: -lopencv_imgproc -lopencv_core' \
        >"$1/opencv4.pc"
    export PKG_CONFIG_PATH=$1${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
}

prepare_pillow-simd() {
    if grep -qw avx2 /proc/cpuinfo; then export CC="cc -mavx2"; fi
}

prepare_spdl() {
    need_packages ffmpeg
}

site_packages() {
    "$1" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'
}

make_environment() (
    local name=$1 home=$2 packages
    read -ra packages <<<"${peer_packages[$name]}"
    "$python" -m venv --without-pip "$home" || return
    site_packages "$python" >"$(site_packages "$home/bin/python")/shared.pth"
    if declare -F "prepare_$name" >/dev/null; then "prepare_$name" "$home" || return; fi
    "$home/bin/python" -m pip install --disable-pip-version-check "${packages[@]}"
)

# Leaves `installed` on success. Without it, the race quotes install.log and goes on.
install_peer() {
    local name=$1 home=$cache/peers/$1
    [[ -f $home/installed && $(<"$home/installed") == "${peer_packages[$name]}" ]] && return
    say "Installing with pip into $home: ${peer_packages[$name]}"
    rm -rf "$home"
    mkdir -p "$home"
    if make_environment "$name" "$home" 2>&1 | tee "$home/install.log" | sed -n '/^==>/p' >&2; then
        echo "${peer_packages[$name]}" >"$home/installed"
    else
        say "$name could not be installed: see $home/install.log"
    fi
}

need_packages "${build_packages[@]}"
need_python albumentations numpy opencv-python-headless pillow psutil torch torchvision
bench=("$python" "$root/tests/bench/bench.py")
if among --help "$@" || among -h "$@"; then exec "${bench[@]}" --help; fi
needs=$("${bench[@]}" --print-needs "$@")
for need in $needs; do
    if [[ -v peer_packages[$need] ]]; then
        alone peers install_peer "$need"
    else
        command -v "$need" >/dev/null || need_packages "$need"
        build "bench-$need" "$need" -Dtests=disabled
    fi
done
exec "${bench[@]}" "$@"
