check = dependency('check', required: get_option('tests'))
if not check.found()
  subdir_done()
endif

if cuda_headers.found()
  subdir('cuda_driver')
endif
subdir('unit')
subdir('fuzz')
