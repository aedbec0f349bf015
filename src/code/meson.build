sources += files(
  'exits.c',
  'flow.c',
  'listing.c',
  'slide.c',
)
