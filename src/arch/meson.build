sources += files(
  'arch.c',
  'arm.c',
  'arm64.c',
  'i386.c',
  'x86_64.c',
)
