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
fs = import('fs')

# run_command(list_sources, FOLDER, PATTERN) prints the files at any depth, in a fixed order.
# Operations, their kernels and their tests are found this way, so that no list names them.
list_sources = [
  'sh',
  '-c',
  '''cd "$MESON_SOURCE_ROOT/$MESON_SUBDIR" &&
  find "$0" -type f -name "$1" | sed 's|^[.]/||' | LC_ALL=C sort''',
]

# CUDA needs only cuda.h to build, since the driver is loaded at run time. The Toolkit is the first
# of $CUDA_HOME, $CUDA_PATH, the one that holds nvcc, and /usr/local/cuda; else the compiler's path.
cuda_headers = dependency('', required: false)
if not get_option('cuda').disabled()
  cuda_roots = []
  foreach variable : ['CUDA_HOME', 'CUDA_PATH']
    cuda_roots += run_command('printenv', variable, check: false).stdout().strip()
  endforeach
  nvcc = find_program('nvcc', required: false)
  if nvcc.found()
    nvcc_path = run_command('realpath', nvcc.full_path(), check: true).stdout().strip()
    cuda_roots += fs.parent(fs.parent(nvcc_path))
  endif
  cuda_include = []
  foreach root : cuda_roots + ['/usr/local/cuda']
    # The second is conda's layout.
    foreach part : ['include', 'targets/@0@-linux/include'.format(host_machine.cpu_family())]
      if cuda_include.length() == 0 and root != '' and fs.is_file(root / part / 'cuda.h')
        cuda_include += root / part
      endif
    endforeach
  endforeach
  if cuda_include == ['/usr/include']
    cuda_include = [] # naming it would break #include_next
  endif
  cuda_folder = include_directories(cuda_include, is_system: true)
  if cc.has_header('cuda.h', include_directories: cuda_folder, required: get_option('cuda'))
    cuda_headers = declare_dependency(include_directories: cuda_folder)
  endif
endif

json_c = dependency('json-c', version: '>=0.14')
libjpeg = dependency('libjpeg')

subdir('proto')
subdir('kernels')
subdir('daemon')
subdir('client')

wheel = get_option('wheel')
install_python = wheel or get_option('install_python')
python = import('python').find_installation(required: install_python)
program_dir = get_option('bindir')
library_dir = get_option('libdir')
if wheel
  program_dir = python.get_install_dir(pure: false) / 'stoker'
  library_dir = program_dir
endif

# These three are built side by side, because libstoker starts the stokerd that lies beside it.
stokerd = executable(
  'stokerd',
  'daemon/main.c',
  dependencies: daemon,
  install: true,
  install_dir: program_dir,
)
libstoker = shared_library(
  'stoker',
  dependencies: client.as_link_whole(),
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'client/libstoker.map',
  link_depends: 'client/libstoker.map',
  soversion: 0,
  install: true,
  install_dir: library_dir,
)
stokerctl = executable(
  'stokerctl',
  ctl_sources,
  dependencies: client,
  install: true,
  install_dir: program_dir,
)
subdir('client/python')
if wheel
  subdir_done()
endif

data_dir = get_option('datadir')
install_headers('client/stoker.h')
# What the header refers to: the operations' parameters, and the format of annotations.
install_data('proto/annotations.h', install_dir: data_dir / 'stoker/proto')
install_subdir(
  'proto/ops',
  exclude_files: ['list_messages.sh', 'meson.build'],
  install_dir: data_dir / 'stoker/proto',
)
install_man('docs/man/stokerctl.1', 'docs/man/stokerd.1')
import('pkgconfig').generate(
  name: 'stoker',
  description: 'Batches of training images from the Stoker daemon',
  libraries: ['-L${libdir}', '-lstoker'],
)
install_subdir('client/julia', strip_directory: true, install_dir: data_dir / 'stoker/julia')
foreach program : ['stokerctl', 'stokerd']
  install_data(
    'client/ctl/completion/stoker.bash',
    rename: program,
    install_dir: data_dir / 'bash-completion/completions',
  )
endforeach
install_data('client/ctl/completion/_stoker', install_dir: data_dir / 'zsh/site-functions')
subdir('systemd')
subdir('tests')
