# For tests/integration/test_faults.py. The injector takes the allocator's place, as sanitizers do.
if host_machine.cpu_family() != 'x86_64' or get_option('b_sanitize') != 'none'
  subdir_done()
endif

shared_module(
  'injector',
  ['allocations.c', 'injector.c', 'system_calls.c'],
  include_directories: top,
  dependencies: [
    dependency('liburing').partial_dependency(compile_args: true),
    cc.find_library('dl', required: false),
  ],
  override_options: ['b_coverage=false'],
)
executable(
  'faults_trainer',
  'trainer.c',
  include_directories: top,
  link_with: libstoker,
  dependencies: xxhash,
)
