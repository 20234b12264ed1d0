#!/bin/sh
# run.sh BUILD/tests/fuzz/TARGET [LIBFUZZER OPTION]...
# Runs TARGET_fuzz on fresh seeds from TARGET_seeds. A failing input is left beside them.
set -eu
target=$1
shift
corpus=$(mktemp -d)
trap 'rm -rf "$corpus"' EXIT
"${target}_seeds" "$corpus"
"${target}_fuzz" -timeout=30 -artifact_prefix="$target-" "$@" "$corpus"
