sources += files(
  'expr.c',
  'glob.c',
  'interpret.c',
  'print.c',
  'walk.c',
)
