# Every target sets up what it needs in .venv. Set PYTHON to choose the interpreter.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL ?= $(BIN)/python -m pip install
PYTEST = $(BIN)/pytest -q -n 3 --dist worksteal
comma := ,
export PATH := $(BIN):$(PATH)
# Every run starts several processes, and each would compile iobench anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo libraries test-unit test test-system test-all lint nightly bench example schema reference site

# An environment that is half made, or has too old a Python, would fail the next try too.
.DELETE_ON_ERROR:
$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("iobench needs Python 3.11 or newer. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(INSTALL) --quiet --editable .
	touch $@

# `.extra-test+lint` installs both extras at once.
$(VENV)/.extra-%: pyproject.toml | $(BIN)/python
	$(INSTALL) --quiet --editable ".[$(subst +,$(comma),$*)]"
	touch $(sort $@ $(VENV)/.base $(addprefix $(VENV)/.extra-,$(subst +, ,$*)))

$(VENV)/.libraries: $(VENV)/.extra-libraries
	$(INSTALL) --quiet --no-deps litdata==0.2.76 megatron-core==0.16.1 mosaicml-streaming==0.13.0
	touch $@

libraries: $(VENV)/.libraries

demo: $(VENV)/.base
	$(BIN)/iobench run quickstart

test-unit: $(VENV)/.extra-test
	$(PYTEST) tests/unit

test: $(VENV)/.extra-test
	$(PYTEST) tests/unit tests/integration

# Most system tests also wait for a server, so a fourth worker keeps two cores busy.
# Tests that check a result against a link's speed mostly wait, and run afterwards on the idle cores.
# They run after a failure too, so that one run shows every failure.
test-system: $(VENV)/.extra-test
	$(PYTEST) -n 4 tests/system -m "not paced" || failed=1; \
	$(PYTEST) tests/system -m "paced and not alone" || failed=1; \
	$(PYTEST) -n 0 tests/system -m alone || failed=1; \
	exit $${failed:-0}

test-all:
	$(MAKE) --jobs=1 --keep-going test test-system

lint: $(VENV)/.extra-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

nightly: $(VENV)/.base
	$(BIN)/iobench nightly --minio $(ARGS)

bench: $(VENV)/.extra-test $(VENV)/.extra-bench $(VENV)/.extra-mpi $(VENV)/.libraries
	$(BIN)/python -m benchmarks $(ARGS)

example: $(VENV)/.extra-test
	$(BIN)/python -m scripts.examples

reference: $(VENV)/.base
	$(BIN)/python -m scripts.reference

site: $(VENV)/.extra-docs
	$(BIN)/mkdocs build --strict

schema: $(VENV)/.base
	for kind in pattern contract target result; do $(BIN)/iobench schema $$kind > docs/schema/$$kind.json; done
