sources += files(
  'debuginfod.c',
  'find.c',
  'kernel_image.c',
  'module.c',
  'source.c',
)
