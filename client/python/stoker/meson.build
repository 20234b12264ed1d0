linking = {'link_with': libstoker}
if wheel
  # Older meson-python ignores install_rpath and ships the build's own, so let there be only this.
  linking = {'link_args': [libstoker.full_path(), '-Wl,-rpath,$ORIGIN'], 'link_depends': libstoker}
endif

shared_module(
  '_native',
  '../native/batch.c',
  '../native/dataset.c',
  '../native/dlpack.c',
  '../native/loader.c',
  '../native/module.c',
  name_prefix: '',
  name_suffix: 'abi3.so',
  include_directories: top,
  dependencies: [python_headers.partial_dependency(compile_args: true, includes: true), threads],
  kwargs: linking,
  install: wheel,
  install_dir: library_dir,
)

python_sources = [
  '__init__.py',
  '_arguments.py',
  '_batch.py',
  '_check.py',
  '_errors.py',
  '_loader.py',
  '_native.pyi',
  '_orders.py',
  '_philox.py',
  '_programs.py',
  'ops.py',
  'py.typed',
]
stage = [ln, '-sfr', '@INPUT@', '@OUTPUT@']
foreach source : python_sources
  custom_target(input: source, output: source, command: stage, build_by_default: true)
endforeach
if wheel
  python.install_sources(python_sources, subdir: 'stoker', pure: false)
endif

subdir('_datasets')
subdir('selftest')
subdir('torch')
