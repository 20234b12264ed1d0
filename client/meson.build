client_dependencies = [proto, json_c, threads, cc.find_library('dl', required: false)]

client = declare_dependency(
  link_with: static_library(
    'client',
    files(
      'lib/admin.c',
      'lib/batch.c',
      'lib/cursor.c',
      'lib/dataset.c',
      'lib/link.c',
      'lib/loader.c',
      'lib/options.c',
      'lib/report.c',
      'lib/session.c',
      'lib/spawn.c',
      'lib/state.c',
      'lib/transform.c',
      'lib/warnings.c',
    ),
    dependencies: client_dependencies,
  ),
  dependencies: client_dependencies,
)

ctl_sources = files('ctl/main.c', 'ctl/status.c')
