PYTHON ?= python3
# Outside commands such as nbdev's find their tools through PATH.
RUN := PATH="$(CURDIR)/.venv/bin:$$PATH"

.PHONY: demo lab test check lint notebooks docs

demo: .venv/installed
	$(RUN) hypcbm demo

lab: .venv/installed
	mkdir -p hypcbm-demo
	test -f hypcbm-demo/explore.ipynb || cp nbs/tutorials/01_first_model.ipynb hypcbm-demo/explore.ipynb
	$(RUN) jupyter lab hypcbm-demo/explore.ipynb $(if $(filter 0,$(shell id -u)),--allow-root)

# The tests are too small to keep two threads busy, so there are two processes, each with whole files.
test: .venv/installed-dev
	$(RUN) OMP_NUM_THREADS=1 pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

check: lint notebooks

lint: .venv/installed-dev
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports --no-cache
	$(RUN) python scripts/check_notebooks.py

notebooks: .venv/installed-dev
	$(RUN) python scripts/test_notebooks.py

docs: .venv/installed-dev
	$(RUN) python scripts/build_docs.py

.venv/installed: settings.ini
	$(PYTHON) -m venv .venv
	$(RUN) pip install --quiet --editable .
	touch $@

.venv/installed-dev: settings.ini
	$(PYTHON) -m venv .venv
	$(RUN) pip install --quiet --editable ".[dev,corruptions,onnx]"
	touch .venv/installed $@
