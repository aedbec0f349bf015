sources += files(
  'event_types.c',
  'named_stack.c',
  'replay.c',
)
