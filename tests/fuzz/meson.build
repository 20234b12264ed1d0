# Any Clang build gets the fuzzers, with a sanitized copy of the code under test.
fuzz_args = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']
if get_option('b_sanitize') != 'none' or not cc.links(
  'int LLVMFuzzerTestOneInput(const char *data, long size) { return 0; }',
  args: fuzz_args,
  name: 'libFuzzer',
)
  subdir_done()
endif

# Tracing comparisons costs more speed than it gains paths.
fuzz_c_args = fuzz_args + kernels_args + ['-O1', '-fno-sanitize-coverage=trace-cmp']
jpeg_sources = run_command(list_sources, '../../kernels/jpeg', '*.c', check: true).stdout().split()
jpeg_fuzz_avx2 = []
if kernels_x86
  jpeg_fuzz_avx2 = static_library(
    'jpeg_fuzz_avx2',
    run_command(list_sources, '../../kernels/x86', 'jpeg_*.[cS]', check: true).stdout().split(),
    c_args: fuzz_c_args + avx2_args,
    include_directories: top,
  )
endif
jpeg_fuzz = executable(
  'jpeg_fuzz',
  [
    'jpeg_fuzz.c',
    '../../kernels/cpu.c',
    executor_sources,
    jpeg_gpu_sources,
    jpeg_sources,
    jpeg_support_sources,
  ],
  c_args: fuzz_c_args,
  link_args: fuzz_args,
  link_with: jpeg_fuzz_avx2,
  include_directories: top,
  dependencies: [jpeg_oracle, libm, threads],
)
jpeg_seeds = executable(
  'jpeg_seeds',
  ['jpeg_seeds.c', jpeg_support_sources],
  dependencies: [jpeg_oracle, kernels],
)

test(
  'jpeg fuzz',
  find_program('run.sh'),
  args: [meson.current_build_dir() / 'jpeg', '-seed=1', '-runs=4000'],
  depends: [jpeg_fuzz, jpeg_seeds],
  timeout: 600,
)

index_fuzz = executable(
  'index_fuzz',
  ['index_fuzz.c', cache_sources, cache_support_sources],
  c_args: fuzz_c_args,
  link_args: fuzz_args,
  dependencies: [proto, threads],
)
index_seeds = executable('index_seeds', 'index_seeds.c')

test(
  'index fuzz',
  find_program('run.sh'),
  args: [meson.current_build_dir() / 'index', '-seed=1', '-runs=500'],
  depends: [index_fuzz, index_seeds],
  timeout: 600,
)

disk_fuzz = executable(
  'disk_fuzz',
  [
    'disk_fuzz.c',
    '../../daemon/cache/directory.c',
    '../../daemon/cache/identity.c',
    disk_cache_sources,
    disk_support_sources,
  ],
  c_args: fuzz_c_args,
  link_args: fuzz_args,
  dependencies: [proto, threads],
)
disk_seeds = executable('disk_seeds', 'disk_seeds.c')

test(
  'disk fuzz',
  find_program('run.sh'),
  args: [meson.current_build_dir() / 'disk', '-seed=1', '-runs=500'],
  depends: [disk_fuzz, disk_seeds],
  timeout: 600,
)

formats_fuzz = executable(
  'formats_fuzz',
  [
    'formats_fuzz.c',
    '../../daemon/system/arena.c',
    '../../daemon/system/budget.c',
    '../../kernels/unpack.c',
    codec_sources,
  ],
  c_args: fuzz_args + ['-O1'],
  link_args: fuzz_args,
  dependencies: [codec_dependencies, kernels, proto, libm],
)
formats_seeds = executable('formats_seeds', 'formats_seeds.c', dependencies: codec_dependencies)

test(
  'formats fuzz',
  find_program('run.sh'),
  args: [meson.current_build_dir() / 'formats', '-seed=1', '-runs=5000'],
  depends: [formats_fuzz, formats_seeds],
  timeout: 600,
)
