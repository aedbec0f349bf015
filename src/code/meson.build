sources += files(
  'constants.c',
  'exits.c',
  'flow.c',
  'listing.c',
  'results.c',
  'slide.c',
)
