if not cuda_headers.found()
  test(
    'built without CUDA',
    executable('cuda_absent_test', 'absent.c', dependencies: [check, client, daemon]),
  )
  subdir_done()
endif

test(
  'GPU batches',
  executable(
    'cuda_threads_test',
    'threads.c',
    c_args: '-DSTANDIN_FOLDER="@0@"'.format(import('fs').parent(standin.full_path())),
    link_with: standin,
    # Its run path must win over any other driver on LD_LIBRARY_PATH.
    link_args: '-Wl,--disable-new-dtags',
    dependencies: [check, client, libjpeg],
  ),
  args: stokerd,
  suite: 'threads',
  timeout: 120,
)
