PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: book test test-slow lint install

book: install
	$(BIN)/jupyter-book build book -W
	@echo "Open _build/html/index.html"

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-slow: install
	$(BIN)/pip install --editable '.[browser]'
	$(BIN)/pytest -m slow

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: $(INSTALLED)

# On Linux, PyPI's torch is a CUDA build that also runs on the CPU.
$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install torch==2.14.1 torchvision==0.29.1 --editable '.[book,dev]'
	touch $@
