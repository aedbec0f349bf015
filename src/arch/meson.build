sources += files(
  'arch.c',
  'arm.c',
  'arm64.c',
  'arm64_instructions.c',
  'i386.c',
  'x86_64.c',
  'x86_instructions.c',
)
