sources += files(
  'attribute.c',
  'header.c',
  'input.c',
  'note_decoder.c',
  'note_encoder.c',
  'order.c',
  'reader.c',
  'record.c',
  'tracepoints.c',
  'wording.c',
)
