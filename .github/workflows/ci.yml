name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        command: [.ci/run, make wheel-check, make sanitize, make test-clang, make test-oldest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends qemu-user r-cran-glmnet
      - run: ${{ matrix.command }}

  free-threaded:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.14t"
      - run: python -m pip install . pytest pytest-timeout hypothesis pandas scikit-learn
      - run: python scripts/smoke.py
      - run: python -X gil=0 -m pytest tests/test_{process,shared_models,learn_one,streams}.py

  wheels:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m pip install --upgrade pip cibuildwheel
      - run: python -m cibuildwheel
      - name: Test this Python's wheel
        run: |
          python -m pip install --group test narwhals
          python -m pip install --no-index --find-links wheelhouse fastlr
          python -m pytest tests
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse/*.whl
