project('window-fits', 'c', 'cython')

py = import('python').find_installation(pure: false)
headers = run_command(py, '-c', 'import fastlr; print(fastlr.get_include())', check: true).stdout().strip()

py.extension_module(
  'window_fits',
  'window_fits.pyx',
  cython_args: ['-I', headers],
  c_args: ['-I' + headers],
  install: true,
)
