protobuf_c = dependency('libprotobuf-c')
xxhash = dependency('libxxhash')

protoc = find_program('protoc-c', 'protoc') # newer packages have only the plug-in
messages = custom_target(
  'stoker.pb-c',
  input: 'stoker.proto',
  output: ['stoker.pb-c.c', 'stoker.pb-c.h'],
  command: [protoc, '-I@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

proto_sources = files(
  'address.c',
  'error.c',
  'frame.c',
  'listing.c',
  'listing_builder.c',
  'memfd.c',
  'parse.c',
  'text.c',
)
proto_dependencies = [protobuf_c, xxhash, threads, cc.find_library('dl', required: false)]
if cuda_headers.found()
  proto_sources += files('cuda/context.c', 'cuda/driver.c', 'cuda/memory.c')
  proto_dependencies += cuda_headers
endif

proto = declare_dependency(
  link_with: static_library(
    'proto',
    proto_sources,
    messages,
    include_directories: top,
    dependencies: proto_dependencies,
  ),
  sources: messages[1],
  include_directories: top,
  dependencies: proto_dependencies,
)
