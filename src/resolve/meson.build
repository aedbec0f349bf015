sources += files(
  'abi.c',
  'layout.c',
)
