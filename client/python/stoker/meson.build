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
  install: install_python,
  install_dir: python.get_install_dir(pure: false) / 'stoker',
)

# The build folder links to each file and folder of the package.
staged = []
python_sources = run_command(list_sources, '.', '*.py', check: true).stdout().split()
foreach source : python_sources + ['_native.pyi', 'py.typed']
  name = source.split('/')[0]
  if name not in staged
    staged += name
    custom_target(
      output: name,
      command: [ln, '-sfnr', meson.current_source_dir() / name, '@OUTPUT@'],
      build_by_default: true,
    )
  endif
  if install_python
    python.install_sources(source, subdir: fs.parent('stoker' / source), pure: false)
  endif
endforeach
