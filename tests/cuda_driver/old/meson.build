# The stand-in as a CUDA 12.2 driver, which has no cuCtxRecordEvent.
standin_old = shared_library(
  'cuda',
  standin_sources,
  c_args: '-DSTANDIN_VERSION=12020',
  link_with: executor,
  kwargs: standin_options,
)
