PYTHON ?= python3
BIN = .venv/bin

.PHONY: install demo test lint bench-install

install: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"
	$(BIN)/pip install --quiet --editable ".[geo,tensorboard]" --group dev
# This test oracle asks for a second OpenCV, which would overwrite the headless one.
	$(BIN)/pip install --quiet --no-deps tidecv
	touch $@

demo: install
	$(BIN)/crowsight demo --out runs/demo --overwrite

# Many small tests finish sooner as one process a core than as many threads in one.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The peers get their own environment: one is AGPL, and several bring another OpenCV.
bench-install:
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet "pip>=25.1"
	.venv-bench/bin/pip install --quiet --editable ".[geo]" --group bench
	.venv-bench/bin/pip install --quiet --no-deps pytorchyolo
	.venv-bench/bin/pip install --quiet --force-reinstall --no-deps opencv-python-headless
