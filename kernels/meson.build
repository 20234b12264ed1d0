# A file's name says which instruction set's flags it gets. The tests build the AVX-512 files a second
# time, against SIMDe.
kernels_sources = []
kernels_avx2_sources = files('x86/jpeg_steps.S')
kernels_avx512_sources = []
kernels_neon_sources = []
foreach file : run_command(list_sources, '.', '*.c', check: true).stdout().split()
  if file.endswith('_avx512.c')
    kernels_avx512_sources += files(file)
  elif file.endswith('_avx2.c')
    kernels_avx2_sources += files(file)
  elif file.endswith('_neon.c')
    kernels_neon_sources += files(file)
  else
    kernels_sources += files(file)
  endif
endforeach

kernels_x86 = get_option('x86') and host_machine.cpu_family() == 'x86_64'
kernels_neon = host_machine.cpu_family() == 'aarch64' and host_machine.endian() == 'little'
kernels_args = kernels_x86 ? ['-DHAVE_X86'] : []
kernels_args += kernels_neon ? ['-DHAVE_NEON'] : []
neon_args = ['-march=armv8.2-a+dotprod']
avx2_args = ['-mavx2', '-mfma', '-mf16c', '-mbmi', '-mbmi2']
avx512_args = avx2_args + [
  '-mavx512f',
  '-mavx512bw',
  '-mavx512dq',
  '-mavx512vl',
  '-mavx512vbmi',
  '-mavx512vbmi2',
  '-mavx512vnni',
]

kernels_below_avx512 = [
  static_library('kernels_c', kernels_sources, c_args: kernels_args, include_directories: top),
]
kernels_avx512 = []
if kernels_x86
  kernels_below_avx512 += static_library(
    'kernels_avx2',
    kernels_avx2_sources,
    c_args: kernels_args + avx2_args,
    include_directories: top,
  )
  kernels_avx512 += static_library(
    'kernels_avx512',
    kernels_avx512_sources,
    c_args: kernels_args + avx512_args,
    include_directories: top,
  )
elif kernels_neon
  kernels_below_avx512 += static_library(
    'kernels_neon',
    kernels_neon_sources,
    c_args: kernels_args + neon_args,
    include_directories: top,
  )
endif

kernels = declare_dependency(
  link_with: static_library('kernels', link_whole: kernels_below_avx512 + kernels_avx512),
  compile_args: kernels_args,
  include_directories: top,
  dependencies: libm,
)

subdir('cuda')
