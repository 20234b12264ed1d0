if not systemd.found()
  subdir_done()
endif

prefix = get_option('prefix')
folders = {'bindir': prefix / get_option('bindir'), 'sysconfdir': prefix / get_option('sysconfdir')}
foreach kind : ['system', 'user']
  units = prefix / 'lib/systemd' / kind
  service = configure_file(
    input: kind / 'stoker.service.in',
    output: kind + '.service',
    configuration: folders,
  )
  install_data(service, rename: 'stoker.service', install_dir: units)
  install_data(kind / 'stoker.socket', install_dir: units)
endforeach
install_data('sysusers.conf', rename: 'stoker.conf', install_dir: prefix / 'lib/sysusers.d')

# Not install_data(), which would overwrite what the administrator has written.
meson.add_install_script(
  find_program('sh'),
  '-c',
  '[ -e "$DESTDIR$1" ] || install -D -m 644 "$0" "$DESTDIR$1"',
  meson.current_source_dir() / 'stoker.conf',
  folders['sysconfdir'] / 'stoker/stoker.conf',
)
