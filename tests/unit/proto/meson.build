test(
  'proto',
  executable(
    'proto_test',
    ['frame.c', 'listing.c', 'parse.c', 'suite.c'],
    dependencies: [check, proto],
  ),
  timeout: 300,
)
