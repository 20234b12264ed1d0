# ./run test [--all] [STAGE]... [PYTEST ARGUMENT]...
# With arguments for pytest, only pytest runs, by default in the release stage.
# shellcheck shell=bash disable=SC2154 # see common.sh

usual_stages=(release asan tsan clang plain)
all_stages=("${usual_stages[@]}" arm)
# The release build compiles the kernels for every card, and the others for one.
sanitized=("${strict[@]}" -Dgpu_architectures=90 -Doptimization=1 -Ddebug=false)

# The sanitizers are slow, so without --all they get only the tests where they find the most.
for_asan=(
    bad_input buffers config formats image_folder ops_structure protocol restart service
    shared_roots shared_users targets webdataset
)
for_tsan=(determinism restart shared_users sharing slow_mounts)
more_for_tsan=(
    buffers caches check gpu_compute index nuisances ops_mixing stats trainers webdataset
)

export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1${UBSAN_OPTIONS:+:$UBSAN_OPTIONS}
# A daemon that is stopped in a long job exits without its threads, on purpose.
export TSAN_OPTIONS=report_thread_leaks=0:suppressions=$root/.ci/tsan.supp:${TSAN_OPTIONS:-}
TSAN_OPTIONS=halt_on_error=1:atexit_sleep_ms=0:$TSAN_OPTIONS

# Debian's package is only unpacked, since installing it would start a server.
need_promtool() {
    local folder=$cache/prometheus
    PATH=$PATH:$folder/usr/bin
    if command -v promtool >/dev/null || ! command -v apt-get >/dev/null; then return; fi
    say "Unpacking Debian's prometheus into $folder"
    mkdir -p "$folder"
    (cd "$folder" && quietly apt-get download prometheus && dpkg-deb --extract prometheus_*.deb .)
}

# unit_tests BUILD [MESON TEST OPTION]...
unit_tests() {
    ((${#pytest_arguments[@]})) && return
    meson test -C "build/$1" --no-rebuild --print-errorlogs --num-processes "$jobs" "${@:2}"
}

# python_tests DAEMON'S-BUILD [DEFAULT ARGUMENT]... Python itself always loads the release build.
python_tests() {
    # Each worker imports torch and starts daemons, so that more than a few gain nothing.
    local arguments=(--numprocesses $((jobs < 4 ? jobs : 4)) --dist worksteal --durations 5 "${@:2}")
    ((${#pytest_arguments[@]})) && arguments=("${pytest_arguments[@]}")
    (
        export STOKER_BUILD=build/release
        [[ $1 == release ]] || export STOKER_DAEMON=build/$1/stokerd
        # A background job starts with SIGINT ignored, and the tests of Ctrl-C would inherit that.
        env --default-signal=INT "$python" -m pytest -q "${arguments[@]}"
    )
}

build_release() {
    build release gcc "${strict[@]}"
}

build_asan() {
    # GCC leaves that check out of "undefined".
    build asan gcc "${sanitized[@]}" -Db_sanitize=address,undefined \
        '-Dc_args=-g1 -fsanitize=float-cast-overflow'
}

build_tsan() {
    build tsan gcc "${sanitized[@]}" -Db_sanitize=thread -Dc_args=-g1
}

build_clang() {
    build clang clang "${strict[@]}" -Dgpu_architectures=90 -Ddebug=false
}

build_plain() {
    build plain gcc "${strict[@]}" -Ddebug=false -Dx86=false -Dcuda=disabled -Dsystemd=disabled
}

# On the time that installing and testing leave idle. A stage builds again, and so shows any errors.
build_ahead() {
    renice -n 19 -p "$BASHPID"
    for stage in "${stages[@]}"; do "build_$stage"; done
}

test_release() {
    build_release
    [[ -e build/release/tests/cuda_driver/libcuda.so.1 ]] ||
        say "No cuda.h was found, so the CUDA tests are skipped (see docs/building.md)"
    unit_tests release
    python_tests release tests/integration tests/cuda_driver
}

test_asan() {
    build_release
    build_asan
    STOKER_TEST_DATA='' unit_tests asan
    local files=("${for_asan[@]/#/tests/integration/test_}")
    [[ ${STOKER_TEST_ALL:-} ]] && files=("${python_side[@]/#/--ignore=tests/integration/test_}")
    # These repeat, on many more images, what others do.
    local long='photos or distribut or as_likely'
    python_tests asan -m 'not slow and not heavy' -k "not ($long)" "${files[@]/%/.py}" \
        --ignore=tests/cuda_driver
}

test_tsan() {
    build_release
    build_tsan
    unit_tests tsan --suite threads
    [[ ${STOKER_TEST_ALL:-} ]] && for_tsan+=("${more_for_tsan[@]}")
    local files=("${for_tsan[@]/#/tests/integration/test_}")
    # These compare pixels at length, with the same threads as the others.
    python_tests tsan -m 'not slow and not heavy' -k 'not photos and not simd' "${files[@]/%/.py}" \
        tests/integration/test_ops_mixing.py::test_streams_mix_in_a_budget_that_holds_one_batch
}

test_clang() {
    build_clang
    unit_tests clang
}

test_plain() {
    build_plain
    unit_tests plain
}

# shellcheck source=/dev/null
for part in arm container frameworks languages; do source ".ci/$part.sh"; done

if [[ ${1:-} == --all ]]; then
    shift
    export STOKER_TEST_ALL=1
    usual_stages=("${all_stages[@]}")
fi
stages=()
while (($#)) && among "$1" "${all_stages[@]}"; do
    stages+=("$1")
    shift
done
pytest_arguments=("$@")
if ((${#stages[@]} == 0)); then
    if (($#)); then stages=(release); else stages=("${usual_stages[@]}"); fi
fi

need_packages "${build_packages[@]}" "${test_packages[@]}"
if among clang "${stages[@]}"; then need_clang; fi
build_ahead &>/dev/null &
builder=$!
trap 'kill "$builder" 2>/dev/null || true' EXIT
need_python "${test_python[@]}"
if [[ ${STOKER_TEST_ALL:-} ]] && among release "${stages[@]}"; then
    need_python mypy
    need_frameworks
    need_languages
    need_container
    need_promtool
fi
[[ ${STOKER_TEST_DATA:-} ]] || say "STOKER_TEST_DATA is not set, so tests on real files are skipped"
run_stages test "${stages[@]}"
