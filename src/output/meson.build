sources += files(
  'aggregate_text.c',
  'event_text.c',
  'flow.c',
  'json_sink.c',
  'number.c',
  'summary_text.c',
  'text_sink.c',
  'value_text.c',
  'script_sink.c',
)
