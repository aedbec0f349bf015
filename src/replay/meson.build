sources += files(
  'named_stack.c',
  'replay.c',
)
