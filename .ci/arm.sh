# The stage `arm` of ./run test: everything is compiled for 64-bit Arm and run under qemu-user, which
# shows the bytes that an Arm host makes, but neither its speed nor its weaker memory order.
# shellcheck shell=bash disable=SC2154 # see common.sh

arm_root=$cache/arm64
arm_libraries=(
    check libarchive-dev libc6-dev libdeflate-dev libjpeg-dev libjson-c-dev libpng-dev
    libprotobuf-c-dev libpython3-dev libsystemd-dev libtiff-dev liburing-dev libuv1-dev libwebp-dev
    libxxhash-dev zlib1g-dev
)

# Unpacks the libraries in $arm_root. Multiarch would force the machine's own to the same versions.
unpack_arm_libraries() {
    [[ -f $arm_root/packages && $(<"$arm_root/packages") == "${arm_libraries[*]}" ]] && return
    say "Unpacking in $arm_root: ${arm_libraries[*]}"
    local state=$arm_root/apt file
    local apt=(
        apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o "Dir::Cache=$state"
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "APT::Sandbox::User=$(id -un)"
    )
    rm -rf "$arm_root"
    mkdir -p "$state"/{lists,archives}/partial
    touch "$state/status"
    "${apt[@]}" update || true # see install_packages
    "${apt[@]}" install -y --download-only --no-install-recommends "${arm_libraries[@]}"
    for file in "$state"/archives/*.deb; do dpkg-deb --extract "$file" "$arm_root"; done
    find "$arm_root" -type l -lname '/*' | while read -r file; do
        ln -sfn "$arm_root$(readlink "$file")" "$file"
    done
    [[ -e $arm_root/lib ]] || ln -s usr/lib "$arm_root/lib"
    rm -rf "$state"
    echo "${arm_libraries[*]}" >"$arm_root/packages"
}

# The emulated processor is Graviton 2's, the oldest that the NEON kernels are for. qemu's -L
# would find the libraries too, but would show the daemon $arm_root as its "/".
write_arm_files() {
    cat >"$arm_root/emulate" <<END
#!/bin/sh
exec qemu-aarch64 -cpu "\${QEMU_CPU:-neoverse-n1}" '$arm_root/lib/ld-linux-aarch64.so.1' \\
    --library-path '$arm_root/lib/aarch64-linux-gnu:$arm_root/usr/lib/aarch64-linux-gnu' "\$@"
END
    cat >"$arm_root/cross.ini" <<END
[binaries]
c = ['aarch64-linux-gnu-gcc', '--sysroot=$arm_root']
ar = 'aarch64-linux-gnu-ar'
strip = 'aarch64-linux-gnu-strip'
pkgconfig = 'pkg-config'
exe_wrapper = '$arm_root/emulate'

[properties]
sys_root = '$arm_root'
pkg_config_libdir = ['$arm_root/usr/lib/aarch64-linux-gnu/pkgconfig', '$arm_root/usr/share/pkgconfig']

[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
    chmod +x "$arm_root/emulate"
}

set_up_arm() {
    unpack_arm_libraries
    write_arm_files
}

build_arm() {
    need_packages gcc-aarch64-linux-gnu qemu-user
    alone arm-root set_up_arm
    build arm gcc "${strict[@]}" -Ddebug=false -Dgpu_architectures=90 --cross-file "$arm_root/cross.ini"
    # For python_tests, whose client is this machine's own.
    mkdir -p "$root/build/arm/emulated"
    printf '#!/bin/sh\nexec %q %q "$@"\n' "$arm_root/emulate" "$root/build/arm/stokerd" \
        >"$root/build/arm/emulated/stokerd"
    chmod +x "$root/build/arm/emulated/stokerd"
}

test_arm() {
    build_release
    build_arm
    # Or the tests below would pass on plain C alone.
    "$arm_root/emulate" build/arm/tests/unit/kernels/harness mirror | grep 'Checks: 2,' >/dev/null ||
        die "the emulated harness does not run both plain C and NEON"
    # Some threaded tests need what qemu-user lacks: madvise(), and starting other Arm programs.
    STOKER_TEST_DATA='' unit_tests arm --no-suite threads --timeout-multiplier 3
    python_tests arm/emulated -m 'not slow' -k 'not (photos or distribut or as_likely)' \
        tests/integration/test_{determinism,ops_color,ops_values,ops_warps}.py
    # Without dot products, the daemon has to choose plain C.
    ((${#pytest_arguments[@]})) ||
        QEMU_CPU=cortex-a53 python_tests arm/emulated -k golden tests/integration/test_determinism.py
}
