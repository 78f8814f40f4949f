PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench wheel

run: .venv/installed
	$(BIN)/millpond serve $(ARGS)

# The tests start hundreds of servers, each of which would compile the source if Python is told not to keep bytecode.
test: .venv/installed-dev
	$(BIN)/python -m compileall -q dialect engine proxy
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

wheel: .venv/installed
	$(BIN)/pip wheel --no-deps --wheel-dir dist .

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
