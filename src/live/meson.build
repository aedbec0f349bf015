sources += files(
  'kernel.c',
  'kernel_files.c',
  'tracefs.c',
  'tracepoints.c',
)
