client_dependencies = [proto, json_c, threads]

client_gpu_sources = files('lib/cuda/absent.c')
if cuda_headers.found()
  client_gpu_sources = files('lib/cuda/device.c', 'lib/cuda/fence.c', 'lib/cuda/port.c')
endif

client = declare_dependency(
  link_with: static_library(
    'client',
    files(
      'lib/admin.c',
      'lib/batch.c',
      'lib/check.c',
      'lib/check_report.c',
      'lib/cursor.c',
      'lib/dataset.c',
      'lib/dataset_bytes.c',
      'lib/dataset_join.c',
      'lib/feed.c',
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
    client_gpu_sources,
    dependencies: client_dependencies,
  ),
  dependencies: client_dependencies,
)

ctl_sources = files('ctl/cache.c', 'ctl/index.c', 'ctl/main.c', 'ctl/status.c')
ctl_sources += files('ctl/check.c', 'ctl/operand.c', 'ctl/preview.c', 'ctl/progress.c')
ctl_sources += files('ctl/doctor/daemon.c', 'ctl/doctor/doctor.c')
ctl_sources += files(cuda_headers.found() ? 'ctl/doctor/gpus.c' : 'ctl/doctor/gpus_absent.c')
