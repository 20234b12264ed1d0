# The Python package. After a plain build it can be imported from this folder's build directory.
# It is installed only as part of a wheel, or with -Dinstall_python=true.

if not python.found()
  subdir_done()
endif
python_headers = python.dependency(required: install_python)
if not python_headers.found()
  subdir_done()
endif

ln = find_program('ln')
subdir('stoker')
