systemd = dependency('libsystemd', required: get_option('systemd'))
codec_dependencies = [
  libjpeg,
  dependency('libdeflate'),
  dependency('libpng', version: '>=1.6'),
  dependency('libtiff-4'),
  dependency('libwebp'),
  dependency('libwebpdemux'),
  dependency('zlib'),
]
daemon_dependencies = [
  dependency('libarchive'),
  dependency('libuv'),
  dependency('liburing'),
  codec_dependencies,
  json_c,
  systemd,
  kernels,
  proto,
  threads,
  libm,
]

codec_sources = files(
  'codec/bmp.c',
  'codec/codec.c',
  'codec/exif.c',
  'codec/formats.c',
  'codec/gif.c',
  'codec/indexed.c',
  'codec/libjpeg.c',
  'codec/png.c',
  'codec/png_chunks.c',
  'codec/png_whole.c',
  'codec/pnm.c',
  'codec/raster.c',
  'codec/tiff.c',
  'codec/tiff_layout.c',
  'codec/view.c',
  'codec/webp.c',
)

cache_sources = files(
  'cache/directory.c',
  'cache/guard.c',
  'cache/identity.c',
  'cache/index_files.c',
  'cache/index_store.c',
  'cache/index_upkeep.c',
)

disk_cache_sources = files(
  'cache/disk_cache.c',
  'cache/disk_files.c',
  'cache/disk_space.c',
  'cache/disk_table.c',
)

daemon_sources = cache_sources + disk_cache_sources + codec_sources + files(
  'cache/memory_cache.c',
  'cache/memory_shelves.c',
  'cache/memory_table.c',
  'config.c',
  'config_file.c',
  'gpu/program.c',
  'gpu/script_decode.c',
)

foreach folder : ['access', 'dataset', 'io', 'output', 'pipeline', 'server', 'system', 'targets']
  daemon_sources += run_command(list_sources, folder, '*.c', check: true).stdout().split()
endforeach
if cuda_headers.found()
  daemon_sources += files('gpu/card.c', 'gpu/module.c', 'gpu/ring.c') + gpu_image_source
else
  daemon_sources += files('gpu/absent.c')
endif

# All but main(), so that unit tests can link it. Nothing refers to an operation's file.
daemon = declare_dependency(
  link_whole: static_library(
    'daemon',
    daemon_sources,
    c_args: systemd.found() ? ['-DHAVE_SYSTEMD'] : [],
    dependencies: daemon_dependencies,
  ),
  dependencies: daemon_dependencies,
)
