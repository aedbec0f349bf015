project(
  'dwarftap',
  'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu17', 'buildtype=debugoptimized', 'warning_level=2'],
)

compiler = meson.get_compiler('c')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DDWARFTAP_VERSION="@0@"'.format(meson.project_version()),
  '-DDWARFTAP_HOST_MACHINE="@0@"'.format(host_machine.cpu_family()),
  '-Wformat=2',
  '-Wmissing-prototypes',
  '-Wshadow',
  '-Wstrict-prototypes',
  '-Wundef',
  '-Wvla',
  '-Wwrite-strings',
  language: 'c',
)

libraries = [
  dependency('libdw'),
  dependency('libelf'),
  dependency('libbpf'),
  dependency('libtraceevent', include_type: 'system'),
  dependency('libdeflate'),
  dependency('libzstd'),
  dependency('liblzma'),
  dependency('threads'),
  compiler.find_library('Zydis'),
  compiler.find_library('iberty'),
  compiler.find_library('m'),
]

subdir('src')
executable('dwarftap', cli_sources, dependencies: core, install: true)

subdir('tests/tools')
subdir('tests/unit')
