# ./run lint [--all] [CHECK]...
# shellcheck shell=bash disable=SC2154 # see common.sh

all_checks=(format shell tidy ruff mypy)

# The project's files that match these patterns, committed or not, each ended by a NUL.
sources() {
    local path
    git ls-files -z --cached --others --exclude-standard -- "$@" |
        while read -r -d '' path; do [[ ! -e $path ]] || printf '%s\0' "$path"; done
}

lint_format() {
    need_packages git clang-format
    sources '*.c' '*.h' '*.cu' | xargs -0 clang-format --dry-run --Werror
}

lint_tidy() {
    need_packages "${build_packages[@]}" "${test_packages[@]}" clang-tidy
    need_clang
    configure lint clang -Dtests=enabled
    compile lint proto/libproto.a # for the headers that the build writes
    python3 .ci/tidy.py build/lint "$jobs" "$analyser_nodes"
}

lint_ruff() {
    need_python ruff
    local status=0
    "$python" -m ruff check || status=1
    "$python" -m ruff format --check || status=1
    return "$status"
}

lint_mypy() {
    need_python mypy numpy pillow torch torchvision
    "$python" -m mypy --strict
}

lint_shell() {
    need_packages git shellcheck
    sources run .ci/run '*.sh' '*.bash' | xargs -0 shellcheck
}

# The analyser's own figures for a shallow run, and for a deep one that takes 2.5 times as long.
analyser_nodes=75000
if [[ ${1:-} == --all ]]; then
    shift
    analyser_nodes=225000
fi
(($#)) || set -- "${all_checks[@]}"
for check; do
    among "$check" "${all_checks[@]}" || die "\"$check\" is not one of: ${all_checks[*]}"
done
run_stages lint "$@"
