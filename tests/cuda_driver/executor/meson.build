# Runs the GPU's kernels on the CPU. Link with `executor`, or compile `executor_sources` with other
# flags. Neither needs cuda.h.
scheduler_sources = files('executor.c', 'fiber.c')
executor_sources = scheduler_sources + files('kernels.c')

# A block's threads are fibers of one thread, so ThreadSanitizer would only slow them down.
executor_args = get_option('b_sanitize') == 'thread' ? ['-fno-sanitize=thread'] : []

executor = static_library(
  'executor',
  executor_sources,
  c_args: executor_args,
  include_directories: top,
  dependencies: [threads, libm],
  pic: true,
)
