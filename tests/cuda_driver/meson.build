# The stand-in libcuda.so.1: see README.md. Never installed.
standin_sources = files(
  'call.c',
  'capture.c',
  'context.c',
  'copy.c',
  'device.c',
  'errors.c',
  'event.c',
  'handle.c',
  'ledger.c',
  'mapping.c',
  'object.c',
  'pinned.c',
  'report.c',
  'settings.c',
  'stream.c',
  'work.c',
)
standin_options = {
  'soversion': '1',
  'include_directories': top,
  'dependencies': [cuda_headers, threads, dependency('libxxhash')],
  'link_args': [
    '-Wl,-z,nodelete', # its threads and its report at exit must outlast a dlclose
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  ],
  'link_depends': files('exports.map'),
  # Clang leaves a sanitizer's runtime to the program.
  'override_options': ['b_lundef=false'],
}
standin = shared_library(
  'cuda',
  standin_sources,
  c_args: '-DSTANDIN_VERSION=13000',
  kwargs: standin_options,
)
subdir('old')

check_standin = executable(
  'check_standin',
  files('check/devices.c', 'check/memory.c', 'check/streams.c', 'check/support.c'),
  c_args: '-DOLD_DRIVER="@0@"'.format(standin_old.full_path()),
  include_directories: top,
  link_with: standin,
  # Its run path must win over LD_LIBRARY_PATH, to which Meson adds the old driver.
  link_args: '-Wl,--disable-new-dtags',
  dependencies: [check, cuda_headers, threads, cc.find_library('dl', required: false)],
)
# ThreadSanitizer would otherwise spend a second at the end of each test that leaves a stream held.
test(
  'CUDA stand-in',
  check_standin,
  depends: standin_old,
  suite: 'threads',
  env: {'TSAN_OPTIONS': 'atexit_sleep_ms=0'},
  timeout: 300,
)
