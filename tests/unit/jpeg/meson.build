jpeg_support_sources = files('support.c')
jpeg_gpu_sources = files(
  '../../../daemon/gpu/program.c',
  '../../../daemon/gpu/script_decode.c',
  'on_gpu.c',
)
jpeg_oracle = dependency('libjpeg')

jpeg_test = executable(
  'jpeg_test',
  ['damage.c', 'exact.c', 'gpu.c', 'suite.c', jpeg_gpu_sources, jpeg_support_sources],
  link_with: executor,
  dependencies: [check, jpeg_oracle, kernels, threads],
)
test('jpeg', jpeg_test, timeout: 600)
# On damaged files libjpeg-turbo's C code can differ from its SIMD code, but on none that we accept.
test(
  'jpeg against plain libjpeg-turbo',
  jpeg_test,
  env: ['CK_RUN_CASE=damage', 'JSIMD_FORCENONE=1'],
  timeout: 600,
)

executable(
  'jpeg_bench',
  ['../../bench/jpeg_bench.c', jpeg_support_sources],
  dependencies: [jpeg_oracle, kernels],
)
