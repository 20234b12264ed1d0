cache_support_sources = files('support.c')

test(
  'index store',
  executable('index_store_test', ['store.c', cache_support_sources], dependencies: [check, daemon]),
  suite: 'threads',
  timeout: 300,
)
