jpeg_support_sources = files('support.c')
jpeg_oracle = dependency('libjpeg')

test(
  'jpeg',
  executable(
    'jpeg_test',
    ['damage.c', 'exact.c', 'suite.c', jpeg_support_sources],
    dependencies: [check, jpeg_oracle, kernels],
  ),
  timeout: 600,
)

executable(
  'jpeg_bench',
  ['../../bench/jpeg_bench.c', jpeg_support_sources],
  dependencies: [jpeg_oracle, kernels],
)
