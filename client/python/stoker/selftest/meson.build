python_sources = [
  '__init__.py',
  '__main__.py',
  'benchmark.py',
  'checks.py',
  'consumer.py',
  'frameworks.py',
  'job.py',
  'machine.py',
  'photos.py',
  'report.py',
  'rig.py',
]
foreach source : python_sources
  custom_target(input: source, output: source, command: stage, build_by_default: true)
endforeach
if wheel
  python.install_sources(python_sources, subdir: 'stoker/selftest', pure: false)
endif
