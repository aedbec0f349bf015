sources += files(
  'builtin.c',
  'print.c',
  'type.c',
)
