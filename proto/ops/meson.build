operation_files = run_command(list_sources, '.', '*.proto', check: true).stdout().split()
foreach file : operation_files
  # A new operation changes one of these, and so has its other files found.
  fs.read(file)
  generated = custom_target(
    input: file,
    output: ['@BASENAME@.pb-c.c', '@BASENAME@.pb-c.h'],
    command: compile_messages,
  )
  message_sources += generated[0]
  message_headers += generated[1]
endforeach

message_sources += custom_target(
  input: operation_files,
  output: 'operation_messages.c',
  command: [find_program('list_messages.sh'), '@INPUT@'],
  capture: true,
)
