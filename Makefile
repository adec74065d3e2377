PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench lint format

demo: .venv/installed
	$(BIN)/downwind run examples/sales_etl.py

test: lint
	$(BIN)/pytest -n auto -q

bench: .venv/installed
	$(BIN)/python -m benchmarks.headline

lint: .venv/installed-dev
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only -q .
	$(BIN)/ruff format -q .

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -e '.[dev]'
	touch $@ .venv/installed
