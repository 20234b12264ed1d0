cache_support_sources = files('support.c')

test(
  'index store',
  executable('index_store_test', ['store.c', cache_support_sources], dependencies: [check, daemon]),
  suite: 'threads',
  timeout: 300,
)

disk_support_sources = files('disk_support.c')

test(
  'disk cache',
  executable(
    'disk_cache_test',
    ['disk.c', disk_support_sources],
    link_args: ['-Wl,--wrap=clock_gettime,--wrap=fstatvfs64'],
    dependencies: [check, daemon],
  ),
  suite: 'threads',
  timeout: 300,
)
