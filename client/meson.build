client_dependencies = [proto, json_c, threads]

# Each part has files that need cuda.h, and one that stands in for them.
left_out = ['lib/cuda/device.c', 'lib/cuda/fence.c', 'lib/cuda/port.c', 'ctl/doctor/gpus.c']
if cuda_headers.found()
  left_out = ['lib/cuda/absent.c', 'ctl/doctor/gpus_absent.c']
endif
client_sources = {}
foreach folder : ['lib', 'ctl']
  sources = []
  foreach source : run_command(list_sources, folder, '*.c', check: true).stdout().split()
    sources += source in left_out ? [] : files(source)
  endforeach
  client_sources += {folder: sources}
endforeach

client = declare_dependency(
  link_with: static_library('client', client_sources['lib'], dependencies: client_dependencies),
  dependencies: client_dependencies,
)
ctl_sources = client_sources['ctl']
