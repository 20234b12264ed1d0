# What the commands of ./run share: installing what is missing, building, and timing stages.
# shellcheck shell=bash disable=SC2034,SC2154 # ./run sets $root, and its commands use the rest

build_packages=(
    gcc
    libarchive-dev
    libc6-dev
    libdeflate-dev
    libjpeg-dev
    libjson-c-dev
    libpng-dev
    libprotobuf-c-dev
    libsystemd-dev
    libtiff-dev
    liburing-dev
    libuv1-dev
    libwebp-dev
    libxxhash-dev
    meson
    ninja-build
    pkg-config
    protobuf-c-compiler
    python3-dev
    zlib1g-dev
)
test_packages=(
    check
    fuse3
    g++
    groff-base
    libfuse3-dev
    libsimde-dev
    systemd
    tmux
    zsh
)

test_python=(
    accelerate albumentations datasets lightning meson meson-python numpy opencv-python-headless
    pandas pillow psutil pycocotools pytest pytest-timeout pytest-xdist scipy timm torch torchvision
)

# These test Python code and give the daemon nothing that the others do not.
python_side=(
    coco command_line compatibility cuda_selftest distributions doctor find_batch_size huggingface
    manifests manual_samples manual_text ops_listed preview set_batch_size targets_torch_loader
    top_screen torch_accelerate torch_albumentations torch_composer torch_examples torch_lightning
    torch_loader torch_machines torch_monai torch_order torch_output torch_parts torch_presets
    torch_python torch_timm torch_translation torch_wrappers views
)

strict=(-Dwerror=true -Dtests=enabled)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/stoker
venv=$cache/venv
python=$venv/bin/python
jobs=${JOBS:-$(nproc)}

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf 'run: %s\n' "$*" >&2
    exit 1
}

# Whether the first argument is one of the others.
among() {
    [[ " ${*:2} " == *" $1 "* ]]
}

# alone NAME COMMAND... waits until no other ./run has that lock, since they may run side by side.
alone() (
    mkdir -p "$root/build"
    exec 9>"$root/build/$1.lock"
    flock 9
    "${@:2}" 9>&-
)

need_packages() {
    alone apt install_packages "$@"
}

install_packages() {
    if ! command -v apt-get >/dev/null; then
        say "There is no apt-get, so trusting that the equivalents of these are installed: $*"
        return
    fi
    local name missing=() as_root=()
    for name; do
        [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$name" 2>/dev/null) =~ (^|$'\n')installed ]] ||
            missing+=("$name")
    done
    ((${#missing[@]})) || return 0
    if ((EUID)); then
        command -v sudo >/dev/null || die "there is no sudo; as root: apt-get install ${missing[*]}"
        as_root=(sudo)
    fi
    say "Installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
    # One unreachable third-party source makes the update fail, and need not stop the install.
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# Clang with its sanitizers and libFuzzer, which only newer releases package apart.
need_clang() {
    need_packages clang
    clang -fsanitize=fuzzer -x c -o /dev/null - <<<'int LLVMFuzzerTestOneInput() { return 0; }' \
        2>/dev/null || need_packages libclang-rt-dev
}

# Installs Python packages into $venv, at the versions in pins.txt where this Python can run those.
need_python() {
    alone pip install_python "$@"
}

install_python() {
    if [[ ! -x $python || ! -x $venv/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
        say "Making a Python environment in $venv"
        python3 -m venv "$venv"
    fi
    local name pin present pins=$root/.ci/pins.txt missing=()
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || pins=/dev/null
    present=$("$python" -m pip list --format=freeze --disable-pip-version-check)
    for name; do
        pin=$(grep "^$name==" "$pins") || pin=
        # A local version, as in torch==2.16.0+cpu, will do.
        grep -qiE "^${pin:-$name==.*}(\+.*)?\$" <<<"$present" || missing+=("${pin:-$name}")
    done
    ((${#missing[@]})) || return 0
    say "Installing with pip into $venv: ${missing[*]}"
    "$python" -m pip install --quiet --disable-pip-version-check -c "$pins" "${missing[@]}"
}

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        printf '%s\n' "$output" >&2
        return 1
    }
}

# configure NAME COMPILER [MESON OPTION]... sets up build/NAME, afresh if the arguments have changed.
configure() {
    local folder=$root/build/$1 compiler=$2
    if [[ -f $folder/run-options && $(<"$folder/run-options") == "$*" ]]; then
        # Meson lists some folders' files only when it configures.
        [[ -z $(find "$root"/{client,daemon,kernels,proto,tests/unit} -type d -not -name __pycache__ \
            -newer "$folder/build.ninja") ]] ||
            quietly ninja -C "$folder" reconfigure
        return
    fi
    command -v ccache >/dev/null && compiler="ccache $compiler"
    rm -rf "$folder"
    CC=$compiler quietly meson setup "${@:3}" "$folder" "$root"
    echo "$*" >"$folder/run-options"
}

# compile NAME [TARGET]... shows progress on a terminal, and elsewhere only what goes wrong.
compile() {
    local ninja=(ninja -j "$jobs" -C "$root/build/$1" "${@:2}")
    say "Building in build/$1"
    if [[ -t 1 ]]; then
        "${ninja[@]}"
    else
        "${ninja[@]}" | sed -E '/^(\[[0-9]+\/[0-9]+\]|ninja: (Entering|no work))/d' >&2
    fi
}

build() {
    alone "$1" configure_and_compile "$@"
}

configure_and_compile() {
    configure "$@"
    compile "$1"
}

# run_stages PREFIX NAME... calls each PREFIX_NAME, even after a failure, and lists their times.
run_stages() {
    local name start status failed=0 summary=()
    for name in "${@:2}"; do
        say "$1 $name"
        start=$SECONDS
        # Not `if`, under which bash would let the stage go on after a failed command.
        set +e
        (
            set -e
            "$1_$name"
        )
        status=$?
        set -e
        ((status == 0)) && status=ok || status=FAILED failed=1
        summary+=("$(printf '%s %-8s %4d s  %s' "$1" "$name" $((SECONDS - start)) "$status")")
    done
    printf '%s\n' "${summary[@]}"
    return "$failed"
}
