python_sources = [
  '__init__.py',
  '_datasets.py',
  '_loader.py',
  '_order.py',
  '_parts.py',
  '_passes.py',
  '_transforms.py',
]
foreach source : python_sources
  custom_target(input: source, output: source, command: stage, build_by_default: true)
endforeach
if wheel
  python.install_sources(python_sources, subdir: 'stoker/torch', pure: false)
endif
