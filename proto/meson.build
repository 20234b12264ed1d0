protobuf_c = dependency('libprotobuf-c')
xxhash = dependency('libxxhash')

protoc = find_program('protoc-c', 'protoc') # newer packages have only the plug-in
compile_messages = [protoc, '-I@SOURCE_ROOT@', '--c_out=@BUILD_ROOT@', '@INPUT@']
messages = custom_target(
  input: 'stoker.proto',
  output: ['stoker.pb-c.c', 'stoker.pb-c.h'],
  command: compile_messages,
)
message_sources = [messages[0]]
message_headers = [messages[1]]
subdir('ops')

proto_sources = files(
  'address.c',
  'annotations.c',
  'error.c',
  'frame.c',
  'listing.c',
  'listing_builder.c',
  'memfd.c',
  'operation.c',
  'parse.c',
  'text.c',
  'wire.c',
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
    message_sources,
    message_headers,
    include_directories: top,
    dependencies: proto_dependencies,
  ),
  sources: message_headers,
  include_directories: top,
  dependencies: proto_dependencies,
)
