sources += files(
  'demangle.c',
  'name_match.c',
  'notes.c',
  'object.c',
  'sections.c',
  'stubs.c',
  'symbols.c',
)
