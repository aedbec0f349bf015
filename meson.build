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

if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif

zydis_source = get_option('zydis_source')
if zydis_source == ''
  zydis = compiler.find_library('Zydis')
else
  zydis_files = []
  foreach name : ['Decoder', 'DecoderData', 'Register', 'SharedData']
    zydis_files += zydis_source / 'src' / name + '.c'
  endforeach
  zydis = declare_dependency(
    link_with: static_library(
      'zydis',
      zydis_files,
      c_args: ['-w', '-I' + zydis_source / 'src', '-I' + zydis_source / 'include'],
    ),
  )
endif

libraries = [
  dependency('libdw'),
  dependency('libelf'),
  dependency('libbpf'),
  dependency('libtraceevent', include_type: 'system'),
  dependency('libdeflate'),
  dependency('libzstd'),
  dependency('liblzma'),
  dependency('threads'),
  zydis,
  compiler.find_library('iberty'),
  compiler.find_library('m'),
]

subdir('src')
dwarftap = executable('dwarftap', cli_sources, dependencies: core, install: true)

shared = get_option('datadir')
install_data('README.md', 'LICENSE', install_dir: shared / 'doc/dwarftap')
install_subdir('docs', install_dir: shared / 'doc/dwarftap')
install_subdir(
  'examples',
  install_dir: shared / 'doc/dwarftap',
  exclude_files: 'server/server',
  exclude_directories: 'server/plugins',
)
install_data(
  'completion/dwarftap.bash',
  rename: 'dwarftap',
  install_dir: shared / 'bash-completion/completions',
)
install_data('completion/_dwarftap', install_dir: shared / 'zsh/site-functions')
if meson.can_run_host_binaries()
  meson.add_install_script('tools/install-man-pages', dwarftap, get_option('mandir'))
endif

subdir('tests/tools')
subdir('tests/unit')
if get_option('fuzzers')
  subdir('tests/fuzz')
endif
