# One file per family of kernels; harness.h shows how to write one.
harness_sources = ['../harness.c']
harness_sources += run_command(list_sources, '.', '*.c', check: true).stdout().split()
harness_dependencies = [check, libm]

harness = executable('harness', harness_sources, dependencies: [kernels, harness_dependencies])
test('kernels', harness, timeout: 600)
benchmark('kernels', harness, args: '--bench', timeout: 600)

# The same tests on the AVX-512 sources compiled for AVX2, with simde/immintrin.h standing in for the
# compiler's header. This runs on every machine, so that none can break it unnoticed.
if kernels_x86 and cc.has_header('simde/x86/avx512.h', required: get_option('tests'))
  kernels_simde = static_library(
    'kernels_simde',
    kernels_avx512_sources,
    # SIMDe adds signed lanes in C, where the instructions wrap.
    c_args: kernels_args + avx2_args + ['-Wno-psabi', '-fwrapv'],
    include_directories: [top, include_directories('simde', is_system: true)],
    override_options: ['optimization=1'],
  )
  harness_simde = executable(
    'harness_simde',
    harness_sources,
    c_args: kernels_args + ['-DHARNESS_SIMDE'],
    include_directories: top,
    link_with: kernels_below_avx512 + kernels_simde,
    dependencies: harness_dependencies,
  )
  test('kernels through SIMDe', harness_simde, timeout: 600)
endif
