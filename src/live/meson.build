sources += files(
  'kernel.c',
  'kernel_files.c',
  'perf_rings.c',
  'tracefs.c',
  'tracepoints.c',
)
