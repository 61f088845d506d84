project(
  'fastlr',
  'c',
  meson_version: '>=1.10',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)

install_subdir(
  'src/fastlr',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_kernels'],
  install_tag: 'python-runtime',
)
subdir('src/fastlr/_kernels')
