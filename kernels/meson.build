# One list of sources and one set of flags per instruction set. The tests build the AVX-512 list a
# second time, against SIMDe.
kernels_sources = files('cpu.c', 'dsp.c', 'render.c', 'resize.c', 'store.c', 'taps.c')
kernels_avx2_sources = files(
  'x86/across_avx2.c',
  'x86/dot_avx2.c',
  'x86/down_avx2.c',
  'x86/dsp_avx2.c',
  'x86/store_avx2.c',
  'x86/taps_avx2.c',
)
kernels_avx512_sources = files(
  'x86/across_avx512.c',
  'x86/down_avx512.c',
  'x86/dsp_avx512.c',
  'x86/store_avx512.c',
)

kernels_sources += files('pad.c', 'portable_math.c', 'unpack.c')

jpeg_sources = files(
  'jpeg/decode.c',
  'jpeg/dsp.c',
  'jpeg/header.c',
  'jpeg/huffman.c',
  'jpeg/index.c',
  'jpeg/lanes.c',
  'jpeg/output.c',
  'jpeg/reduced.c',
  'jpeg/steps.c',
  'jpeg/survey.c',
)
jpeg_avx2_sources = files('x86/jpeg_avx2.c', 'x86/jpeg_idct_avx2.c', 'x86/jpeg_steps.S')
jpeg_avx2_sources += files('x86/jpeg_reduced_avx2.c')
kernels_sources += jpeg_sources
kernels_avx2_sources += jpeg_avx2_sources

kernels_x86 = get_option('x86') and host_machine.cpu_family() == 'x86_64'
kernels_args = kernels_x86 ? ['-DHAVE_X86'] : []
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
endif

kernels = declare_dependency(
  link_with: static_library('kernels', link_whole: kernels_below_avx512 + kernels_avx512),
  compile_args: kernels_args,
  include_directories: top,
  dependencies: libm,
)
