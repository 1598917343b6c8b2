PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint test-newest test-oldest

demo: .venv/.plots
	@$(BIN)/python examples/demo.py

test: .venv/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Before a release: the newest release of everything, and the oldest that pyproject.toml allows.
# uv knows both resolutions, and ignores any constraint that pip is configured with.
test-newest: RESOLVE = --resolution highest --upgrade ".[test]"
test-oldest: RESOLVE = --resolution lowest-direct ".[test,consnet]"
test-newest test-oldest:
	$(PYTHON) -m venv --clear build/$@
	build/$@/bin/pip install uv
	build/$@/bin/uv pip install --python build/$@ $(RESOLVE)
	build/$@/bin/pytest --numprocesses 2 --dist loadfile

# Each extra is installed once, and again when the dependencies change.
.venv/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[$*]"
	touch $@
