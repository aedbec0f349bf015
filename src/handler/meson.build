sources += files(
  'compile.c',
  'image.c',
  'inspect.c',
  'refusal.c',
  'section.c',
)

handler_header = files('../../include/dwarftap.bpf.h')
sources += embed.process(handler_header)
install_headers(handler_header)
