# For the benchmarks too, so these do not wait for Check.
fuse = dependency('fuse3', required: false)
if fuse.found()
  executable('slow_mount', 'bench/slow_mount.c', include_directories: top, dependencies: fuse)
endif

shared_module(
  'held_locks',
  'bench/held_locks.c',
  name_prefix: '',
  include_directories: top,
  dependencies: cc.find_library('dl', required: false),
)

check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

subdir('cuda_driver')
subdir('unit')
subdir('faults')
subdir('fuzz')

shared_module('leak', 'soak/leak.c', dependencies: cc.find_library('dl', required: false))
