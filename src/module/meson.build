sources += files(
  'debuginfod.c',
  'find.c',
  'module.c',
  'source.c',
)
