test(
  'client',
  executable('client_test', ['cursor.c', 'suite.c', 'transform.c'], dependencies: [check, client]),
  timeout: 300,
)

test(
  'libstoker on the real daemon',
  executable(
    'libstoker_test',
    'live.c',
    include_directories: [top, include_directories('../../../client')],
    link_with: libstoker,
    dependencies: [check, threads],
  ),
  args: meson.project_source_root() / 'tests/integration/golden',
  depends: stokerd,
  suite: 'threads',
  timeout: 300,
)
