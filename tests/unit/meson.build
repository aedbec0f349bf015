cmocka = dependency('cmocka', required: false)

unit_tests = [
  'base',
  'glob',
  'output',
  'spec',
  'writing',
]

if cmocka.found()
  foreach name : unit_tests
    test(name, executable('test_' + name, 'test_@0@.c'.format(name),
      dependencies: [core, cmocka], build_by_default: false), timeout: 300)
  endforeach
endif
