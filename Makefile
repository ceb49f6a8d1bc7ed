PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FOUNDING := select-broadcast-rank mul-zero-fold-shape vectorize-broadcast-shape table-i8-offset \
	table-i8-offset-long-table reshape-quantized-fold reshape-quantized-type-dropped
SHOWN := fixtures/table-i8-offset

.PHONY: demo test quick lint package

demo: $(VENV)/.with-test
	$(BIN)/tosaref replay $(addprefix fixtures/,$(FOUNDING))
	@echo
	@# The comparison must find the bug, which is exit status 1.
	$(BIN)/tosaref diff $(SHOWN)/before.mlir $(SHOWN)/after.mlir; test $$? -eq 1

test: $(VENV)/.with-test
	PATH="$(abspath $(BIN)):$$PATH" OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist worksteal

quick: $(VENV)/.with-dev
	bash .ci/quick "$(abspath $(BIN))/uv"

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

package: $(VENV)/.with-dev
	bash .ci/package "$(abspath $(BIN))/python"

.PRECIOUS: $(VENV)/.with-%
$(VENV)/.with-%: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
