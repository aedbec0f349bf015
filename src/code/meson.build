sources += files(
  'exits.c',
  'listing.c',
  'slide.c',
)
