# What the heavy tests of Julia, JAX and CuPy need. It lies apart from $venv, where other libraries
# would notice JAX and CuPy and import them.
# shellcheck shell=bash disable=SC2154 # see common.sh

julia_package=julia=1.12.5
array_packages=(cupy-cuda13x==14.2.0 jax==0.10.2)

need_languages() {
    alone julia install_julia
    alone arrays install_array_libraries
}

install_julia() {
    [[ -x $cache/julia/bin/julia ]] || command -v julia >/dev/null && return
    command -v micromamba >/dev/null || die "the tests of Stoker.jl need julia, or micromamba to get it"
    say "Installing with micromamba into $cache/julia: $julia_package"
    micromamba create --yes --quiet --prefix "$cache/julia" --override-channels -c conda-forge \
        "$julia_package"
}

install_array_libraries() {
    local folder=$cache/arrays
    [[ -f $folder/run-packages && $(<"$folder/run-packages") == "${array_packages[*]}" ]] && return
    say "Installing with pip into $folder: ${array_packages[*]}"
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "${array_packages[@]}"
    echo "${array_packages[*]}" >"$folder/run-packages"
}
