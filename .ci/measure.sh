# ./run bench-NAME [ARGUMENT]...: the benchmarks other than the race, each a script in tests/bench/.
# shellcheck shell=bash disable=SC2154 # see common.sh

script=${verb#bench-}
packages=("${build_packages[@]}")
modules=(numpy pillow psutil)
export STOKER_BENCH=bench-gcc
options=(-Dtests=disabled)
case $script in
budget) packages+=(linux-perf) ;;
gpu)
    script=gpu_feeding
    packages+=("${test_packages[@]}")
    STOKER_BENCH=bench-gpu
    options=(-Dtests=enabled -Dcuda=enabled -Dgpu_architectures=75)
    ;;
listing | training) modules+=(torch torchvision) ;;
manifest | reuse | scaling) ;;
memory) script=peak_memory ;;
next) script=next_call modules+=(torch torchvision) ;;
nuisances) script=fair_rate modules+=(pytest) ;;
operations) modules+=(albumentations opencv-python-headless timm torch torchvision) ;;
storage) packages+=("${test_packages[@]}" fio) ;;
*)
    usage >&2
    exit 2
    ;;
esac

need_packages "${packages[@]}"
need_python "${modules[@]}"
build "$STOKER_BENCH" gcc "${options[@]}"
exec "$python" "$root/tests/bench/$script.py" "$@"
