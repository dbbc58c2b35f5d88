PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup run test quick full lint fuzz wheel docs bench

setup: .venv/ready

.venv/ready: pyproject.toml requirements.lock
	$(PYTHON) scripts/setup.py

run: setup
	$(BIN)/snakemake all_smoke

test: lint quick
	$(BIN)/pytest -m "slow and not full" --durations=10

quick: setup
	$(BIN)/pytest -m "not slow and not full" --numprocesses=2

full: setup
	$(BIN)/pytest -m full --durations=10

fuzz: setup
	$(BIN)/python tests/parsers/fuzz.py 600

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/lint-imports
	$(BIN)/mypy

wheel: setup
	$(BIN)/python -m hatchling build --target wheel

docs: setup
	$(BIN)/python scripts/reference.py

bench: run
	$(BIN)/python benchmarks/all.py
