cc = meson.get_compiler('c')
folder = 'fastlr' / '_kernels'

checked = get_option('b_sanitize') not in ['none', '']
directives = [
  'boundscheck=' + (checked ? 'True' : 'False'),
  'initializedcheck=' + (checked ? 'True' : 'False'),
  'wraparound=False',
  'cdivision=True',
  'auto_pickle=False',
  'binding=False',
  'freethreading_compatible=True',
]

# Double-double arithmetic needs every rounding to happen where the source says.
common_args = cc.get_supported_arguments('-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math')
common_args += cc.get_supported_arguments('-Wno-unused-function', '/experimental:c11atomics')
common_args += ['-DNPY_NO_DEPRECATED_API=NPY_1_22_API_VERSION', '-DSANITIZED=' + (checked ? '1' : '0')]
tier_args = {'baseline': []}
if host_machine.cpu_family() == 'x86_64' and cc.get_argument_syntax() == 'gcc'
  avx2 = ['-mavx2', '-mfma']
  if host_machine.system() == 'windows' and cc.get_id() == 'gcc'
    # There GCC spills wide registers with aligned moves to a stack that it has not aligned (its bug 54412).
    avx2 += '-Wa,-muse-unaligned-vector-move'
  endif
  tier_args += {
    'avx2': avx2,
    'avx512': avx2 + ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mavx512bw', '-mprefer-vector-width=512'],
  }
endif

numpy_headers = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true).stdout().strip()
headers = declare_dependency(
  compile_args: common_args + ['-I' + numpy_headers],
  include_directories: ['.', '..'],
  dependencies: cc.find_library('m', required: false),
)

sources = {}
foreach name : ['scalar', 'vector']
  sources += {
    name: custom_target(
      input: name + '.pyx',
      output: name + '.c',
      depfile: name + '.c.dep',
      command: [py, '-m', 'cython', '-3', '--depfile', '--directive=' + ','.join(directives), '@INPUT@', '-o', '@OUTPUT@'],
    ),
  }
endforeach

py.extension_module('scalar', sources['scalar'], dependencies: headers, install: true, subdir: folder)

# Cython translates vector.pyx once. Its C is compiled once per instruction set, under that tier's name.
foreach tier, args : tier_args
  if tier in get_option('tiers')
    py.extension_module(
      'vector_' + tier,
      sources['vector'],
      c_args: args + ['-DPyInit_vector=PyInit_vector_' + tier],
      dependencies: headers,
      install: true,
      subdir: folder,
    )
  endif
endforeach

py.install_sources('__init__.py', 'scalar.pyi', 'vector.pyi', subdir: folder)
