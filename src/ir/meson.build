sources += files(
  'dwarf_expression.c',
  'expr.c',
  'float.c',
  'glob.c',
  'interpret.c',
  'place.c',
  'print.c',
  'stack_arithmetic.c',
  'stack_machine.c',
  'walk.c',
)
