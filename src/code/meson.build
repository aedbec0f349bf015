sources += files(
  'exits.c',
  'flow.c',
  'listing.c',
  'results.c',
  'slide.c',
)
