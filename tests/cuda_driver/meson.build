subdir('executor')
if not cuda_headers.found()
  subdir_done()
endif

# The stand-in libcuda.so.1: see README.md. Never installed.
standin_sources = files(
  'call.c',
  'capture.c',
  'context.c',
  'copy.c',
  'device.c',
  'errors.c',
  'event.c',
  'fatbin.c',
  'handle.c',
  'launch.c',
  'ledger.c',
  'mapping.c',
  'module.c',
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
  link_with: executor,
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

# The same driver, with toy kernels in place of Stoker's.
toys = static_library(
  'toys',
  ['check/toys.c', scheduler_sources],
  c_args: executor_args,
  include_directories: top,
  pic: true,
)
standin_toys = shared_library(
  'cuda_toys',
  objects: standin.extract_all_objects(recursive: false),
  link_with: toys,
  kwargs: standin_options,
)
check_launches = executable(
  'check_launches',
  files('check/executor.c', 'check/kernels.c', 'check/support.c'),
  include_directories: top,
  link_with: [standin_toys, toys],
  dependencies: [check, cuda_headers, threads],
)
test(
  'CUDA stand-in kernels',
  check_launches,
  suite: 'threads',
  env: {'TSAN_OPTIONS': 'atexit_sleep_ms=0'},
  timeout: 300,
)
