PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: study test lint docs bench gpu-check wheel test-oldest

study: $(READY)
	$(BIN)/skuq study $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(READY)
	$(BIN)/sphinx-build -W --keep-going -q docs docs/_build/html

bench: $(READY) .venv-peers/.ready
	PYTHONPATH=.venv-peers $(BIN)/python -m benchmarks.speed $(ARGS)

gpu-check: $(READY)
	@$(BIN)/python -m benchmarks.gpu_check $(ARGS)

# Install the wheel, with nothing but its own dependencies, outside the checkout, and use it.
wheel: $(READY)
	rm -rf dist
	$(BIN)/python -m build --quiet --outdir dist
	bash .ci/check-install dist/*.whl

test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet -r requirements/oldest.txt -e .
	.venv-oldest/bin/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

$(READY): pyproject.toml requirements/dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements/dev.txt -e .
	touch $@

.venv-peers/.ready: benchmarks/requirements.txt | $(READY)
	$(BIN)/pip install --quiet --upgrade --no-deps --target .venv-peers -r $<
	touch $@
