# ./run soak [MINUTES] [OPTION]...
# shellcheck shell=bash disable=SC2154 # see common.sh

need_packages "${build_packages[@]}"
need_python numpy pillow psutil pytest
build soak gcc -Dtests=disabled
export STOKER_BUILD=build/soak PYTHONPATH=$root/build/soak/client/python:$root/tests/integration
exec "$python" tests/soak/soak.py "$@"
