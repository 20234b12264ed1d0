systemd = dependency('libsystemd', required: get_option('systemd'))
codec_dependencies = [
  libjpeg,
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
  'dataset/folder.c',
  'dataset/order.c',
  'dataset/root.c',
  'dataset/shards.c',
  'dataset/tar.c',
  'gpu/program.c',
  'gpu/script_decode.c',
  'io/reader.c',
  'output/ring.c',
  'output/slot.c',
  'pipeline/announce.c',
  'pipeline/balance.c',
  'pipeline/batch.c',
  'pipeline/canvas.c',
  'pipeline/census.c',
  'pipeline/checker.c',
  'pipeline/compute.c',
  'pipeline/depth.c',
  'pipeline/indexer.c',
  'pipeline/known.c',
  'pipeline/making.c',
  'pipeline/mixing.c',
  'pipeline/opening.c',
  'pipeline/outputs.c',
  'pipeline/placement.c',
  'pipeline/plan.c',
  'pipeline/pool.c',
  'pipeline/prefetch.c',
  'pipeline/recall.c',
  'pipeline/recording.c',
  'pipeline/reuse.c',
  'pipeline/sample.c',
  'pipeline/sequence.c',
  'pipeline/stream.c',
  'pipeline/sweep.c',
  'pipeline/trial.c',
  'pipeline/trial_images.c',
  'pipeline/trial_plans.c',
  'pipeline/twins.c',
  'pipeline/values.c',
  'pipeline/window.c',
  'pipeline/worker.c',
  'server/caches.c',
  'server/client.c',
  'server/listener.c',
  'server/scans.c',
  'server/server.c',
  'server/status.c',
  'system/arena.c',
  'system/budget.c',
  'system/figures.c',
  'system/log.c',
  'system/machine.c',
  'system/mailbox.c',
  'system/numa.c',
  'system/pressure.c',
  'system/service.c',
  'system/steward.c',
)

daemon_sources += run_command(list_sources, 'pipeline/ops', '*.c', check: true).stdout().split()
daemon_sources += run_command(list_sources, 'targets', '*.c', check: true).stdout().split()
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
