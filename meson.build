project(
  'stoker',
  'c',
  version: '0.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=gnu11', 'warning_level=2', 'optimization=3', 'debug=true'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DSTOKER_RELEASE="@0@"'.format(meson.project_version()),
  '-ffp-contract=off', # a fused multiply-add would make pixels depend on the machine
  '-fvisibility=hidden',
  '-Wshadow',
  '-Wmissing-prototypes',
  '-Wvla',
  language: 'c',
)

# Headers are named from the top: #include "kernels/render.h".
top = include_directories('.')
threads = dependency('threads')
libm = cc.find_library('m')

subdir('kernels')
subdir('tests')
