sources += files(
  'builtin.c',
  'known.c',
  'print.c',
  'type.c',
)
