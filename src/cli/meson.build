cli_sources = files(
  'diagnostics.c',
  'main.c',
)
