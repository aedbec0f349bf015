sources += files(
  'builtin.c',
  'characters.c',
  'known.c',
  'print.c',
  'type.c',
)
