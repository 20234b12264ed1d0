if systemd.found()
  user_units = get_option('prefix') / 'lib/systemd/user'
  configure_file(
    input: 'user/stoker.service.in',
    output: 'stoker.service',
    configuration: {'bindir': get_option('prefix') / get_option('bindir')},
    install_dir: user_units,
  )
  configure_file(input: 'user/stoker.socket', output: 'stoker.socket', copy: true, install_dir: user_units)
endif
