VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --constraint requirements.lock --editable

.PHONY: demo test lint docs lock

demo: .venv/user
	$(BIN)/unlearn demo

test: .venv/dev
	$(BIN)/pytest --quiet --numprocesses auto --dist worksteal

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/dev
	$(BIN)/sphinx-build -W docs build/docs

lock:  # needs uv
	uv pip compile --quiet --universal --upgrade --prerelease disallow --no-header --no-annotate \
		--python-version $(VERSION) --extra dev --output-file requirements.lock pyproject.toml

# An environment is replaced if another Python made it, or if its Python is gone.
$(BIN)/python: ;
.venv/python-$(VERSION): $(BIN)/python
	@$(PYTHON) --version 2>/dev/null | grep -qF 'Python $(VERSION).' || { echo "This needs Python $(VERSION): run 'uv python install $(VERSION)' or 'pyenv install $(VERSION)', or 'make PYTHON=/path/to/python'." >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv
	touch $@

.venv/user: pyproject.toml requirements.lock .venv/python-$(VERSION)
	$(INSTALL) .
	touch $@

.venv/dev: pyproject.toml requirements.lock .venv/python-$(VERSION)
	$(INSTALL) '.[dev]'
	touch $@
