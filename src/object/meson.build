sources += files(
  'demangle.c',
  'kallsyms.c',
  'name_match.c',
  'notes.c',
  'object.c',
  'relocations.c',
  'sections.c',
  'slots.c',
  'spill.c',
  'stubs.c',
  'symbols.c',
  'xz.c',
)
