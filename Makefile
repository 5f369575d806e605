PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test test-slow lint

install: $(INSTALLED)

$(INSTALLED): setup.cfg constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/segattn demo --out runs/demo --overwrite

test: install
	$(BIN)/pytest -m "not slow"

# Tests on real scans look in $$SEGATTN_TEST_DATA, and are skipped with a note without it.
test-slow: install
	$(BIN)/pytest -m slow -rs

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
