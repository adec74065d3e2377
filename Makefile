PYTHON ?= python3
BIN := .venv/bin
# Many tests start processes, and each would compile the whole package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test providers bench lint format

demo: .venv/installed
	$(BIN)/downwind run examples/sales_etl.py

test: lint
	$(BIN)/pytest -n auto -q

# What tests/providers runs DAG files in. It is apart, so that the other tests see no providers.
providers: .venv/installed-dev
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv venv -q --allow-existing --python $(BIN)/python .venv/providers
	$(BIN)/uv pip install -q --python .venv/providers -e '.[airflow]' 'moto[s3]' flask flask-cors
	PATH="$(BIN):$$PATH" .venv/providers/bin/downwind providers install \
		sqlite postgres http amazon smtp slack docker cncf-kubernetes $(MORE_PROVIDERS)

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
