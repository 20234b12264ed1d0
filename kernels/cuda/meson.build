# The GPU's kernels, as one image for the daemon to embed: machine code for each generation of cards,
# and PTX for those to come. docs/gpu-kernels.md says why nothing is compressed or contracted.
gpu_image_source = []
if not cuda_headers.found() or not nvcc.found()
  subdir_done()
endif

# An nvcc that is too old, or that refuses the host's compiler, costs the kernels and not the build.
nvcc_args = ['-std=c++20', '-fatbin', '--no-compress', '--fmad=false']
probe = run_command(nvcc, nvcc_args, '-x', 'cu', '/dev/null', '-o', meson.current_build_dir() / 'probe', check: false)
if probe.returncode() != 0
  complaint = 'nvcc cannot compile the GPU kernels: ' + probe.stderr()
  assert(not get_option('cuda').enabled(), complaint)
  warning(complaint)
  subdir_done()
endif

architectures = get_option('gpu_architectures')
if architectures.length() == 0
  # A generation's first card's code runs on the others.
  numbers = run_command(
    'sh',
    '-c',
    '"$0" --list-gpu-code | sed s/sm_// | sort -n',
    nvcc,
    check: true,
  ).stdout().split()
  foreach number : numbers
    if number == '75' or (number.to_int() > 75 and number.endswith('0'))
      architectures += number
    endif
  endforeach
endif
if get_option('werror')
  nvcc_args += ['--Werror=all-warnings', '-Xptxas=--warn-on-spills,--warn-on-local-memory-usage,-Werror']
endif
foreach number : architectures
  nvcc_args += '-gencode=arch=compute_@0@,code=sm_@1@'.format(architectures[0], number)
endforeach
nvcc_args += '-gencode=arch=compute_@0@,code=compute_@0@'.format(architectures[0])

gpu_image = custom_target(
  input: 'module.cu',
  output: 'module.fatbin',
  depfile: 'module.d',
  command: [nvcc, nvcc_args, '-I@SOURCE_ROOT@', '-MMD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@'],
)
gpu_image_source = custom_target(
  input: gpu_image,
  output: 'module_image.c',
  command: [find_program('embed.sh'), '@INPUT@'],
  capture: true,
)
