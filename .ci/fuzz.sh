# ./run fuzz [SECONDS] [TARGET]... where a target is a tests/fuzz/TARGET_fuzz.c.
# shellcheck shell=bash disable=SC2154 # see common.sh

seconds=60
if [[ ${1:-} =~ ^[1-9][0-9]*$ ]]; then
    seconds=$1
    shift
fi
targets=(tests/fuzz/*_fuzz.c)
targets=("${targets[@]##*/}")
targets=("${targets[@]%_fuzz.c}")
(($#)) || set -- "${targets[@]}"
for target; do
    among "$target" "${targets[@]}" ||
        die "\"$target\" is neither a number of seconds nor one of: ${targets[*]}"
done

need_packages "${build_packages[@]}" "${test_packages[@]}"
need_clang
configure clang clang "${strict[@]}"
for target; do
    compile clang "tests/fuzz/${target}_fuzz" "tests/fuzz/${target}_seeds"
    say "Fuzzing $target for $seconds s"
    tests/fuzz/run.sh "build/clang/tests/fuzz/$target" -max_total_time="$seconds" -verbosity=0
done
