foreach name : ['debug_info', 'frames', 'location', 'probe', 'recording']
  executable(
    'fuzz_' + name,
    'fuzz_@0@.c'.format(name),
    dependencies: core,
    link_args: '-fsanitize=fuzzer',
  )
endforeach
