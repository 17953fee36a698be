PYTHON ?= python3
BIN := .venv/bin

.PHONY: lab test lint soak bench

lab: .venv/.lab
	$(BIN)/jupyter lab notebooks/01_tour.ipynb $(LAB_OPTIONS)

test: .venv/.test
	$(BIN)/python -m pytest --nbval-lax --nbval-current-env tests notebooks

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: .venv/.test
	ORYXNB_KILLS=500 ORYXNB_EXAMPLES=1500 $(BIN)/python -m pytest -o faulthandler_timeout=0 tests/core/test_faults.py tests/core/test_promise*.py

bench: .venv-bench/.peers
	.venv-bench/bin/python benchmarks/run.py $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One marker file for each extra that is installed.
.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

.venv-bench/.peers: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/python -m pip install --quiet --editable ".[all]" --requirement benchmarks/requirements.txt
	touch $@
