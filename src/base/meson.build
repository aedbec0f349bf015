sources += files(
  'arena.c',
  'cursor.c',
  'error.c',
  'file.c',
  'memory.c',
  'notice.c',
  'suggest.c',
  'table.c',
  'text.c',
  'vector.c',
)
