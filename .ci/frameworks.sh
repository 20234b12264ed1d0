# What the heavy tests of training frameworks need.
# shellcheck shell=bash disable=SC2154 # see common.sh

need_frameworks() {
    need_packages iproute2
    need_python accelerate lightning timm
    # Composer refuses our torch and MONAI cannot be imported with it, so they share an older one.
    local folder=$cache/older-torch
    local wanted=(monai==1.5.1 mosaicml==0.32.1 pytest pytest-timeout pytorch-ignite==0.5.5)
    export STOKER_TEST_OLDER_TORCH=$folder/bin/python
    [[ -f $folder/installed && $(<"$folder/installed") == "${wanted[*]}" ]] && return
    say "Installing with pip into $folder: ${wanted[*]}"
    alone pip python3 -m venv "$folder"
    alone pip "$folder/bin/python" -m pip install --quiet --disable-pip-version-check "${wanted[@]}"
    echo "${wanted[*]}" >"$folder/installed"
}
