# Each target installs what it needs from uv.lock, on the Python that .python-version names.
# Pass flags on with ARGS:
#   make serve ARGS="--port 9000"        make test ARGS="-k search"
ARGS ?=
UV ?= $(shell command -v uv || echo .venv-uv/bin/uv)
UV_VERSION = 0.14.1
PYTHON_VERSION = $(shell cat .python-version)

.PHONY: serve test lint docs lock clean python serve-environment test-environment

serve: serve-environment
	.venv/bin/cutline serve $(ARGS)

# The tests start hundreds of processes, and each would compile its imports without bytecode files.
test: test-environment
	PATH="$(CURDIR)/.tools/bin:$$PATH" OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= \
		.venv-test/bin/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: test-environment
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/lint-imports
	.venv-test/bin/mypy

# Regenerates the reference pages from the code.
docs: test-environment
	.venv-test/bin/python docs/generate_reference.py

# Keeps the locked versions. To change one: make lock ARGS="--upgrade-package pillow"
lock: python
	"$(UV)" lock $(ARGS)

clean:
	rm -rf .venv .venv-test .venv-uv .tools dist

# Two environments, so that serving does not install PyTorch. --inexact keeps the extras that a
# user has added to .venv.
serve-environment: python
	UV_PROJECT_ENVIRONMENT=.venv "$(UV)" sync --frozen --inexact

test-environment: python
	UV_PROJECT_ENVIRONMENT=.venv-test "$(UV)" sync --frozen --extra train --extra ray --group test

python: $(filter .venv-uv/%,$(UV))
	@"$(UV)" python find --quiet >/dev/null 2>&1 || "$(UV)" python install --no-bin || { \
		echo "Cutline needs Python $(PYTHON_VERSION). None is installed, and uv could not download it."; \
		echo "Install it from python.org or your package manager (python$(PYTHON_VERSION)), then run make again."; \
		exit 1; } >&2

# python3 runs outside the clone, where a version manager does not apply .python-version to it.
.venv-uv/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.venv-uv"
	.venv-uv/bin/python -m pip install --quiet uv==$(UV_VERSION)
