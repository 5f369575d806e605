PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# The tests' small networks gain more from a second process than from a second thread.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal -rfEs
# Which tests `make test` runs. With nothing here it runs them all, and loads torch only once for that.
MARKED ?= not slow
# uv compiles no module in advance. Unless Python may store what it compiles, each import takes twice as long.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo test test-slow lint docs gpu-check

install: $(INSTALLED)

# pip chooses the build of torch, since uv does not read pip's settings. uv installs the rest, torch's dependencies included.
$(INSTALLED): setup.cfg constraints.txt segattn/__init__.py
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --no-deps --no-compile torch uv
	$(BIN)/uv pip install --python $(BIN)/python --constraint constraints.txt --editable ".[dev,onnx,fast]"
	touch $@

demo: install
	$(BIN)/segattn demo --out runs/demo --overwrite

test: install
	$(PYTEST) -m "$(MARKED)"

# Tests on real scans look in $$SEGATTN_TEST_DATA, and are skipped with a note without it.
test-slow: install
	$(PYTEST) -m slow

# The CUDA tests, a short training and a large prediction beside MONAI, as a table for docs/benchmarks.md.
gpu-check: install
	$(BIN)/python benchmarks/gpu_check.py

docs: install
	$(BIN)/mkdocs build --strict

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

include tests/cluster/cluster.mk
