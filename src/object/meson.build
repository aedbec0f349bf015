sources += files(
  'demangle.c',
  'notes.c',
  'object.c',
  'sections.c',
  'stubs.c',
  'symbols.c',
)
