python_sources = [
  '__init__.py',
  'base.py',
  'columns.py',
  'folder.py',
  'paths.py',
  'views.py',
  'webdataset.py',
]
foreach source : python_sources
  custom_target(input: source, output: source, command: stage, build_by_default: true)
endforeach
if wheel
  python.install_sources(python_sources, subdir: 'stoker/_datasets', pure: false)
endif
