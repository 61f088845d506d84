# Each target installs what it needs into .venv. See docs/development.md.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
export PATH := $(BIN):$(PATH)

# The variants of the build set these, each for an environment of its own.
MESON_OPTIONS ?=
PIP_OPTIONS ?=
LAUNCHER ?=
PYTEST_OPTIONS ?=

PYTEST := $(LAUNCHER) $(BIN)/python -m pytest $(PYTEST_OPTIONS)
# The tests take a process for each core, so BLAS gets one thread in each.
TESTS := OPENBLAS_NUM_THREADS=1 $(PYTEST) --numprocesses=auto --dist=worksteal
PIP := $(BIN)/python -m pip install --quiet $(PIP_OPTIONS)
# The benchmarks use the tests' exact oracle and data loaders.
SCRIPT := PYTHONPATH=tests $(BIN)/python
LOWER_TIERS := from fastlr._kernels import TIER, TIERS; print(*TIERS[: TIERS.index(TIER)])
AVX2_ONLY := FASTLR_SIMD=avx2 OPENBLAS_CORETYPE=Haswell MKL_ENABLE_INSTRUCTIONS=AVX2 \
	NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR"

.PHONY: demo test test-tiers compat soak lint docs bench bench-tiny nist sweep scaling sanitize test-clang test-oldest \
	cross-compile wheel-check install-check clean
.NOTPARALLEL:
.PRECIOUS: $(VENV)/%.group

demo: $(VENV)/demo.group $(VENV)/fastlr
	$(BIN)/python examples/demo.py

# $(call on_lower_tiers,TESTS). A tier is chosen at import, so each gets a run of its own.
define on_lower_tiers
	tiers=$$($(LAUNCHER) $(BIN)/python -c "$(LOWER_TIERS)") && \
		for tier in $$tiers; do FASTLR_SIMD=$$tier $(TESTS) $(1) || exit; done
endef

test: $(VENV)/test.group $(VENV)/fastlr
	$(TESTS) $(if $(ONLY),-m "$(ONLY)")
	$(call on_lower_tiers,tests/test_routes.py)

test-tiers: $(VENV)/test.group $(VENV)/fastlr
	$(call on_lower_tiers,-m kernels)

compat: $(VENV)/test.group $(VENV)/fastlr
	OPENBLAS_NUM_THREADS=1 $(BIN)/python scripts/compat.py $(ARGS)

lint: $(VENV)/lint.group $(VENV)/fastlr
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/cython-lint src
	$(BIN)/mypy
	MESONPY_EDITABLE_SKIP=$(abspath $(VENV))/build PYTHONPATH=src $(BIN)/lint-imports

# About 100,000 fits against the one-sided oracle. CI runs the first few hundred.
soak: $(VENV)/test.group $(VENV)/fastlr
	OMP_NUM_THREADS=1 $(BIN)/python tests/rivals.py $(or $(SEED),0) 13500

docs: $(VENV)/demo.group $(VENV)/fastlr
	$(BIN)/python scripts/api_reference.py
	$(BIN)/python examples/tutorial.py docs

# --- Benchmarks

# $(call benchmarks,RESULTS,AVX2_SETTINGS,OPTIONS). A tier is chosen at import, so the AVX2 cases get a process of their own.
define benchmarks
	rm -f $(1)
	$(PYTEST) bench --results=$(1) $(3)
	$(2) $(PYTEST) bench --results=$(1) $(3) -k avx2
endef

bench: $(VENV)/peers $(VENV)/fastlr
ifdef K
	$(if $(findstring avx2,$(K)),$(AVX2_ONLY)) $(PYTEST) bench --results=build/bench.jsonl -k "$(K)"
else
	$(call benchmarks,build/bench.jsonl,$(AVX2_ONLY))
	$(SCRIPT) bench/report.py build/bench.jsonl docs/performance.md README.md
endif

bench-tiny: $(VENV)/peers $(VENV)/fastlr
	$(call benchmarks,build/tiny/bench.jsonl,FASTLR_SIMD=avx2,--tiny)
	cp README.md docs/performance.md docs/accuracy.md build/tiny
	$(SCRIPT) bench/report.py build/tiny/bench.jsonl build/tiny/performance.md build/tiny/README.md
	$(SCRIPT) bench/nist.py build/tiny/accuracy.md
	$(SCRIPT) bench/sweep.py --tiny
	$(SCRIPT) bench/scaling.py --tiny

nist: $(VENV)/peers $(VENV)/fastlr
	$(SCRIPT) bench/nist.py docs/accuracy.md

sweep: $(VENV)/peers $(VENV)/fastlr
	$(SCRIPT) bench/sweep.py $(ARGS)

scaling: $(VENV)/peers $(VENV)/fastlr
	$(SCRIPT) bench/scaling.py $(ARGS)

# --- Variants of the build

# Python itself is not instrumented, so the sanitizer's runtime has to be loaded ahead of it, and with it the
# C++ runtime, whose exceptions it intercepts. Python frees little at exit, so a leak report would say nothing.
SANITIZED = env LD_PRELOAD=$(shell gcc -print-file-name=libasan.so):libstdc++.so.6 PYTHONMALLOC=malloc \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1

sanitize:
	CC=gcc $(MAKE) test test-tiers VENV=build/sanitize ONLY="kernels or hypothesis" \
		MESON_OPTIONS="-Db_sanitize=address,undefined -Ddebug=true -Doptimization=1" \
		LAUNCHER="$(SANITIZED)" PYTEST_OPTIONS=--capture=sys

test-clang:
	CC=clang $(MAKE) test test-tiers VENV=build/clang

test-oldest:
	$(MAKE) test VENV=build/oldest PIP_OPTIONS="--constraint scripts/oldest.txt"

cross-compile: $(VENV)/build.group
	$(BIN)/meson setup --reconfigure --cross-file scripts/aarch64.ini build/aarch64
	$(BIN)/meson compile -C build/aarch64

# --- Packages

# The sdist holds the last commit, and the wheel is built from the sdist.
wheel-check: $(VENV)/dist.group
	rm -rf dist
	$(BIN)/python -m build
	$(BIN)/python scripts/check_install.py dist/*.whl

install-check: wheel-check
	$(BIN)/python scripts/check_install.py dist/*.tar.gz "git+file://$(CURDIR)"

clean:
	rm -rf $(VENV) build dist .benchmarks .hypothesis .*_cache
	find . -name __pycache__ -prune -exec rm -r {} +

# --- The environment. An empty file records each step.

$(VENV)/pip:
	$(PYTHON) -m venv $(VENV)
	$(PIP) "pip>=25.1"
	touch $@

$(VENV)/%.group: pyproject.toml $(VENV)/pip
	$(PIP) --group $*
	touch $@

# adelie pins an old NumPy that it does not need, and has no wheel for some platforms.
$(VENV)/peers: $(VENV)/bench.group
	-$(PIP) --no-deps --only-binary adelie adelie
	touch $@

# An editable install: from here on, importing fastlr recompiles whatever has changed.
$(VENV)/fastlr: $(VENV)/build.group
	$(PIP) --no-build-isolation --no-deps --editable . -Cbuild-dir=$(VENV)/build \
		$(addprefix -Csetup-args=,$(MESON_OPTIONS))
	touch $@
