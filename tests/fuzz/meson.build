# Any Clang build gets the fuzzers, with a sanitized copy of the code under test.
fuzz_args = ['-fsanitize=fuzzer,address,undefined', '-fno-sanitize-recover=all']
if get_option('b_sanitize') != 'none' or not cc.links(
  'int LLVMFuzzerTestOneInput(const char *data, long size) { return 0; }',
  args: fuzz_args,
  name: 'libFuzzer',
)
  subdir_done()
endif

# Tracing comparisons costs more speed than it gains paths, unless there are keywords to find.
tracing_args = fuzz_args + kernels_args + ['-O1']
fuzz_c_args = tracing_args + ['-fno-sanitize-coverage=trace-cmp']

left_out = ['main.c', 'gpu/card.c', 'gpu/module.c', 'gpu/ring.c']
fuzz_daemon_sources = []
foreach source : run_command(list_sources, '../../daemon', '*.c', check: true).stdout().split()
  fuzz_daemon_sources += source.split('daemon/')[1] in left_out ? [] : source
endforeach

# Archives, so that a target takes only what it uses.
fuzz_parsers = static_library(
  'fuzz_parsers',
  [proto_sources, client_sources['lib']],
  c_args: tracing_args,
  dependencies: client_dependencies,
)
fuzz_daemon = static_library(
  'fuzz_daemon',
  fuzz_daemon_sources,
  c_args: tracing_args,
  dependencies: daemon_dependencies,
)
fuzz_kernels = static_library(
  'fuzz_kernels',
  kernels_sources,
  c_args: fuzz_c_args,
  include_directories: top,
)
fuzz_jpeg_simd = []
if kernels_x86
  foreach name, args : {'avx2': avx2_args, 'avx512': avx512_args}
    sources = name == 'avx2' ? files('../../kernels/x86/jpeg_steps.S') : []
    pattern = 'jpeg*_@0@.c'.format(name)
    sources += run_command(list_sources, '../../kernels/x86', pattern, check: true).stdout().split()
    fuzz_jpeg_simd += static_library(
      'fuzz_jpeg_' + name,
      sources,
      c_args: fuzz_c_args + args,
      include_directories: top,
    )
  endforeach
elif kernels_neon
  fuzz_jpeg_simd = static_library(
    'fuzz_jpeg_neon',
    run_command(list_sources, '../../kernels/arm', 'jpeg_*.c', check: true).stdout().split(),
    c_args: fuzz_c_args + neon_args,
    include_directories: top,
  )
endif

fakes = ['index_store_find', 'index_store_read', 'index_store_keep', 'identity_unsettled_ns']
# `fuzz` and `seeds` are more sources for each program, and `runs` is for the default tests.
fuzz_targets = {
  'datasets': {
    'fuzz': ['support.c'],
    'seeds': ['support.c'],
    'link_args': ['-Wl,--wrap=' + ',--wrap='.join(fakes)],
    'runs': 3000,
  },
  'disk': {'fuzz': ['quiet.c', disk_support_sources], 'runs': 500},
  'formats': {'runs': 5000},
  'index': {'fuzz': ['quiet.c', cache_support_sources], 'runs': 500},
  'jpeg': {
    'fuzz': [executor_sources, jpeg_gpu_sources, jpeg_support_sources],
    'seeds': jpeg_support_sources,
    'runs': 4000,
  },
  'protocol': {
    'fuzz': ['streams.c', 'support.c'],
    'seeds': ['streams.c'],
    'link_whole': fuzz_daemon, # nothing refers to an operation's file
    'runs': 3000,
  },
  'texts': {
    'fuzz': ['support.c'],
    'seeds': ['streams.c'],
    'link_args': ['-Wl,--wrap=getgrnam_r'],
    'runs': 10000,
  },
}

foreach name, target : fuzz_targets
  fuzzer = executable(
    name + '_fuzz',
    [name + '_fuzz.c', target.get('fuzz', [])],
    c_args: fuzz_c_args,
    link_args: fuzz_args + target.get('link_args', []),
    link_whole: target.get('link_whole', []),
    link_with: [fuzz_daemon, fuzz_parsers, fuzz_kernels, fuzz_jpeg_simd],
    dependencies: [daemon_dependencies, client_dependencies],
  )
  seeds = executable(
    name + '_seeds',
    [name + '_seeds.c', 'seeds.c', target.get('seeds', [])],
    dependencies: [client, daemon],
  )
  test(
    name + ' fuzz',
    find_program('run.sh'),
    args: [meson.current_build_dir() / name, '-seed=1', '-runs=@0@'.format(target['runs'])],
    depends: [fuzzer, seeds],
    timeout: 600,
  )
endforeach
