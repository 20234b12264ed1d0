python_sources = [
  '__init__.py',
  'arrays.py',
  'base.py',
  'cells.py',
  'coco.py',
  'columns.py',
  'folder.py',
  'huggingface.py',
  'labels.py',
  'masks.py',
  'naming.py',
  'paths.py',
  'rows.py',
  'segmentation.py',
  'series.py',
  'tables.py',
  'textfile.py',
  'views.py',
  'webdataset.py',
]
foreach source : python_sources
  custom_target(input: source, output: source, command: stage, build_by_default: true)
endforeach
if wheel
  python.install_sources(python_sources, subdir: 'stoker/_datasets', pure: false)
endif
