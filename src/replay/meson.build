sources += files(
  'replay.c',
  'stacks.c',
  'threads.c',
)
