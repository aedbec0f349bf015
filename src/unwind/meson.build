sources += files(
  'cfi.c',
  'cfi_program.c',
  'frame_address.c',
  'frame_table.c',
)
