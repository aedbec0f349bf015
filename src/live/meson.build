sources += files(
  'tracefs.c',
)
