# ./run wheel [PYTHON]... builds dist/*.whl, and tries it on Python 3.9 and on each PYTHON.
# shellcheck shell=bash disable=SC2154 # see common.sh

platform=manylinux_2_28_x86_64
size_limit=15000000
toolchain=$cache/wheel-toolchain
conda_packages=(
    auditwheel
    cuda-cudart-dev_linux-64
    cuda-nvcc-impl
    cuda-version=12.9 # its code also loads on the drivers of CUDA 12, and that of 13 does not
    gcc_linux-64=14
    gxx_linux-64=14 # for nvcc
    json-c
    lerc=4.0.0=h27087fc_0 # for libtiff; later builds need too new a libstdc++
    'libarchive=*=lgpl*' # the other build links LZO, which is under the GPL
    libdeflate
    libjpeg-turbo=3
    libpng
    libtiff
    liburing
    libuv
    libwebp-base
    libxml2-16=2.15.4=hbdfff7e_1 # for libarchive; this build does without ICU's tables
    meson-python
    ninja
    patchelf
    pip
    pkg-config
    protobuf-c
    python=3.9
    sysroot_linux-64=2.28
    wheel
    xxhash
    zlib
)

need_toolchain() {
    local stamp=$toolchain/run-packages
    [[ -f $stamp && $(<"$stamp") == "${conda_packages[*]}" ]] && return
    command -v micromamba >/dev/null ||
        die "the wheel is built with conda-forge's toolchain, which needs micromamba on the PATH." \
            "It is one file and needs no root: follow \"Micromamba Installation\" in the Mamba" \
            "manual, or run \`conda install -c conda-forge micromamba\` if you have conda."
    say "Installing with micromamba into $toolchain: ${conda_packages[*]}"
    rm -rf "$toolchain"
    micromamba create --yes --quiet --prefix "$toolchain" --override-channels -c conda-forge \
        "${conda_packages[@]}"
    echo "${conda_packages[*]}" >"$stamp"
}

# Not activated, since that would replace the project's compiler flags with conda's.
in_toolchain() {
    env -u PYTHONPATH -u CPPFLAGS -u CPATH -u C_INCLUDE_PATH -u LIBRARY_PATH -u LD_LIBRARY_PATH \
        PATH="$toolchain/bin:$PATH" CUDA_HOME="$toolchain" \
        CC=x86_64-conda-linux-gnu-gcc AR=x86_64-conda-linux-gnu-ar \
        NVCC_PREPEND_FLAGS="-ccbin x86_64-conda-linux-gnu-g++" \
        CFLAGS="-isystem $toolchain/include" \
        LDFLAGS="-Wl,--disable-new-dtags -Wl,-rpath-link,$toolchain/lib" \
        PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR="$toolchain/lib/pkgconfig" "$@"
}

# auditwheel copies in the libraries under names of their own, and refuses a newer glibc's symbols.
build_wheel() {
    say "Building the wheel"
    quietly in_toolchain python -m pip wheel --no-index --no-deps --no-build-isolation \
        -C setup-args=-Dcuda=enabled -C setup-args=-Dsystemd=disabled -C compile-args="-j$jobs" \
        --wheel-dir "$scratch/plain" .
    quietly in_toolchain LD_LIBRARY_PATH="$toolchain/lib" auditwheel repair --plat "$platform" \
        --only-plat --wheel-dir "$scratch/repaired" "$scratch"/plain/*.whl
    quietly in_toolchain python -m wheel unpack --dest "$scratch/open" "$scratch"/repaired/*.whl
    grep -qa '\.entry stoker_decode' "$scratch"/open/*/stoker/stokerd || die "it has no GPU kernels"
    in_toolchain python .ci/wheel_licenses.py "$toolchain" "$scratch"/open/*
    mkdir "$scratch/final"
    quietly in_toolchain python -m wheel pack --dest-dir "$scratch/final" "$scratch"/open/*
}

# try_wheel WHEEL PYTHON
try_wheel() {
    say "Trying it in a new environment of $("$2" --version), with numpy and then pillow"
    local clean=$scratch/venv
    local pip=("$clean/bin/pip" install --quiet --disable-pip-version-check --only-binary :all:)
    "$2" -m venv --clear "$clean"
    "${pip[@]}" "$1"
    "$clean/bin/python" -I .ci/wheel_check.py modules
    "${pip[@]}" pillow
    "$clean/bin/python" -I .ci/wheel_check.py job
}

[[ $(uname -m) == x86_64 ]] || die "the wheel is for x86-64; elsewhere use \`pip install .\`"
for interpreter; do
    command -v "$interpreter" >/dev/null || die "there is no Python at \"$interpreter\""
done
need_toolchain
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
build_wheel

wheel=$(echo "$scratch"/final/*.whl)
[[ $wheel == *-cp39-abi3-$platform.whl ]] || die "${wheel##*/} has the wrong tags"
in_toolchain auditwheel show "$wheel" >"$scratch/audit"
glibc=$(tr '\n' ' ' <"$scratch/audit" | sed -nE 's/.*platform +tag: +"manylinux_2_([0-9]+)_.*/\1/p')
((${glibc:-99} <= 28)) || die "auditwheel does not find it fit for $platform: $(<"$scratch/audit")"
size=$(stat -c %s "$wheel")
((size < size_limit)) || die "the wheel has $size bytes, and may have $size_limit"
for interpreter in "$toolchain/bin/python" "$@"; do
    try_wheel "$wheel" "$interpreter"
done
mkdir -p dist
mv "$wheel" dist/
echo "dist/${wheel##*/} ($((size / 1000)) KB)"
