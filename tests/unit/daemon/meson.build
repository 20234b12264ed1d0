test(
  'daemon',
  executable(
    'daemon_test',
    [
      'balance.c',
      'depth.c',
      'draws.c',
      'machine.c',
      'memory.c',
      'memory_cache.c',
      'pad.c',
      'pool.c',
      'pressure.c',
      'suite.c',
      'text.c',
      'thrift.c',
      'verdict.c',
    ],
    dependencies: [check, daemon],
  ),
  suite: 'threads',
  timeout: 300,
)
