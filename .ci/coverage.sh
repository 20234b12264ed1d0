# ./run coverage
# shellcheck shell=bash disable=SC2154 # see common.sh

least=90
folder=build/coverage
export GCOV_ERROR_FILE=/dev/null # a confined daemon, or another user's, cannot write its counts

coverage_unit() {
    meson test -C "$folder" --no-rebuild --print-errorlogs --num-processes "$jobs" \
        proto 'index store' 'disk cache' daemon 'GPU batches' client 'libstoker on the real daemon'
}

coverage_integration() {
    local ignored=("${python_side[@]/#/--ignore=tests/integration/test_}")
    STOKER_BUILD=$folder env --default-signal=INT "$python" -m pytest -q \
        --numprocesses $((jobs < 4 ? jobs : 4)) --dist worksteal -m 'not slow' \
        -k 'not (photos or distribut or as_likely)' tests/integration "${ignored[@]/%/.py}"
}

# lines NAME PATTERN fails if too few lines of the files that match were run.
lines() {
    "$python" -m gcovr "$folder" --filter "$2" --merge-mode-functions=merge-use-line-min \
        --gcov-ignore-parse-errors=all --txt "$folder/$1.txt" --print-summary \
        --fail-under-line "$least"
    say "Each file's lines are in $folder/$1.txt"
}

# Both programs have proto/ in them.
coverage_daemon() {
    lines daemon '(daemon|proto)/'
}

coverage_libstoker() {
    lines libstoker '(client/lib|proto)/'
}

need_packages "${build_packages[@]}" "${test_packages[@]}"
need_python gcovr "${test_python[@]}"
# Counting in the kernels' loops would take most of the time, and so would building their tests.
configure coverage gcc "${strict[@]}" -Dgpu_architectures=90 -Doptimization=1 -Ddebug=false \
    -Db_coverage=true '-Dc_args=-g1 -fprofile-exclude-files=kernels/;tests/'
mapfile -t targets < <(ninja -C "$folder" -t query all | sed -n '/input:/,/outputs:/s/^    //p' |
    grep -vE '^tests/unit/(kernels|jpeg)/')
compile coverage "${targets[@]}"
find "$folder" -name '*.gcda' -delete
run_stages coverage unit integration daemon libstoker
