cli_sources = files(
  'commands.c',
  'diagnostics.c',
  'groups.c',
  'help.c',
  'main.c',
  'option_values.c',
  'options.c',
  'reading.c',
  'script.c',
  'trace.c',
  'tracing.c',
)
