protobuf_c = dependency('libprotobuf-c')
xxhash = dependency('libxxhash')

messages = custom_target(
  'stoker.pb-c',
  input: 'stoker.proto',
  output: ['stoker.pb-c.c', 'stoker.pb-c.h'],
  command: [find_program('protoc-c'), '-I@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

proto = declare_dependency(
  link_with: static_library(
    'proto',
    files('address.c', 'error.c', 'frame.c', 'listing.c', 'memfd.c', 'parse.c'),
    messages,
    include_directories: top,
    dependencies: [protobuf_c, xxhash],
  ),
  sources: messages[1],
  include_directories: top,
  dependencies: [protobuf_c, xxhash],
)
