# Cython translates each kernel once. The C is compiled once per instruction set, into a folder named
# after it, and __init__.py imports from the best folder.
kernels = [
  'active_factor',
  'arena',
  'batch',
  'cached_gradient',
  'cholesky',
  'column_sums',
  'conjugate_gradient',
  'elimination',
  'exact_lasso',
  'gate',
  'gradient',
  'gram',
  'groups',
  'influence',
  'lasso_gram',
  'lasso_penalty',
  'lasso_residual',
  'least_norm',
  'leave_one_out',
  'matrix',
  'moments',
  'predict',
  'products',
  'projection',
  'pulse',
  'repair',
  'rolling',
  'sample_gradient',
  'scaling',
  'sequences',
  'shared_gradient',
  'shared_sums',
  'sparse_moments',
  'sparse_stochastic',
  'stochastic',
  'table',
  'unit_columns',
]

cc = meson.get_compiler('c')
cython = [py, '-m', 'cython', '-3']
package = 'fastlr._kernels'
folder = 'fastlr' / '_kernels'

checked = get_option('b_sanitize') not in ['none', '']
directives = [
  'boundscheck=' + (checked ? 'True' : 'False'),
  'initializedcheck=' + (checked ? 'True' : 'False'),
  'wraparound=False',
  'cdivision=True',
  'auto_pickle=False',
]

# Double-double arithmetic needs every rounding to happen where the source says.
common_args = cc.get_supported_arguments('-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math')
common_args += cc.get_supported_arguments('-Wno-unused-function', '/experimental:c11atomics')
common_args += '-DNPY_NO_DEPRECATED_API=NPY_1_22_API_VERSION'
tier_args = {'baseline': []}
if host_machine.cpu_family() == 'x86_64' and cc.get_argument_syntax() == 'gcc'
  avx2 = ['-mavx2', '-mfma']
  tier_args += {
    'avx2': avx2,
    'avx512': avx2 + ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mavx512bw', '-mprefer-vector-width=512'],
  }
endif

numpy_headers = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true).stdout().strip()
headers = declare_dependency(
  compile_args: common_args + ['-I' + numpy_headers],
  include_directories: '.',
  dependencies: cc.find_library('m', required: false),
)

# One copy of Cython's memoryview support serves every kernel.
runtime = custom_target(output: '_runtime.c', command: [cython, '--generate-shared=@OUTPUT@'])
py.extension_module('_runtime', runtime, install: true, subdir: folder)

foreach name : ['cpu'] + kernels
  source = custom_target(
    input: name + '.pyx',
    output: name + '.c',
    depfile: name + '.c.dep',
    command: [
      cython,
      '--depfile',
      '--shared=' + package + '._runtime',
      '--directive=' + ','.join(directives),
      '--include-dir=' + meson.project_source_root() / 'src',
      '@INPUT@',
      '--output-file=@OUTPUT@',
    ],
  )
  py.install_sources(name + '.pyi', subdir: folder)
  if name == 'cpu'
    py.extension_module(name, source, dependencies: headers, install: true, subdir: folder)
    continue
  endif
  foreach tier, args : tier_args
    if tier in get_option('tiers')
      py.extension_module(
        name,
        source,
        c_args: args,
        dependencies: headers,
        build_subdir: tier,
        install: true,
        subdir: folder / tier,
      )
    endif
  endforeach
endforeach

py.install_sources('__init__.py', subdir: folder)
