sources += files(
  'btf_types.c',
)
