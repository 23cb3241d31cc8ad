PYTHON ?= python3
BIN := .venv/bin
# One thread for each worker: the tests are many small jobs, which threads only slow down.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

.PHONY: demo test test-all test-slow lessons gpu lint lint-js hooks export assignments student-copy docs lab wheel

demo: .venv/.package
	$(BIN)/sncd demo

# Lint, types and the tests that need no download, notebook kernel or browser.
test: lint
	$(PYTEST) -m "not slow"

# Also the real models (about 2 GB of downloads), every notebook, the browser and the JavaScript linter.
test-all: test test-slow

test-slow: .venv/.dev lint-js
	$(PYTEST) -m slow

# Every lesson in each precision, with one thread and with two.
lessons: .venv/.dev
	$(BIN)/python scripts/try_lessons.py

# Stop it at any time: the same command resumes. GPU="--data DIR ..." passes options to the benchmark.
gpu: .venv/.dev
	$(BIN)/python -c "import torch; torch.cuda.init()"
	$(BIN)/pytest -q tests/test_gpu.py
	$(BIN)/python benchmarks/gpu.py speed paper $(GPU)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lint-js: node_modules/.package-lock.json
	npm run --silent lint

hooks: .venv/.dev node_modules/.package-lock.json
	$(BIN)/pre-commit install

# Everything that is generated: the set-up cells, the lessons' modules, README.md and the assignments.
export: .venv/.dev
	$(BIN)/ruff format -q .
	$(BIN)/python scripts/stamp_notebooks.py
	$(BIN)/nbdev-export
	$(BIN)/python scripts/make_readme.py
	$(BIN)/python scripts/make_assignments.py

assignments: .venv/.dev
	$(BIN)/python scripts/make_assignments.py

student-copy: wheel
	$(BIN)/python scripts/make_student_copy.py

docs: student-copy
	$(BIN)/python scripts/make_site.py

lab: .venv/.course
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter lab index.ipynb

wheel: .venv/.dev
	$(BIN)/python -m build --wheel --no-isolation

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.package: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.course: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[course]"
	touch $@ .venv/.package

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ .venv/.course .venv/.package

node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund
