# uv finds the Python that .python-version names, or downloads it. Any python3 can install uv.
UV := $(or $(shell command -v uv),.venv-uv/bin/uv)
SETUP := pyproject.toml .python-version constraints.txt
INSTALL = $(UV) pip install --quiet --compile-bytecode --python $(@D)
PYTEST := -m pytest --numprocesses 2 --dist worksteal

.PHONY: demo test lint wheel-check

demo: .venv/installed
	.venv/bin/bench run --grid demo

test: .venv/installed-for-tests .venv-textattack/installed
	.venv/bin/python $(PYTEST) --ignore tests/textattack_extra
	.venv-textattack/bin/python $(PYTEST) tests/textattack_extra tests/test_models.py

lint: .venv/installed-for-tests
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache

wheel-check: | $(UV)
	UV=$(abspath $(UV)) bash .ci/check-wheel

.venv-uv/bin/uv:
	python3 -m venv .venv-uv
	.venv-uv/bin/python -m pip install --quiet uv

.venv/created .venv-textattack/created: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed $(@D)
	touch $@

.venv/installed: $(SETUP) .venv/created
	$(INSTALL) --constraints constraints.txt --editable .
	touch $@

.venv/installed-for-tests: $(SETUP) .venv/created
	$(INSTALL) --constraints constraints.txt --editable '.[dev]'
	touch $@ .venv/installed

# TextAttack holds the Hugging Face libraries back, and the others stay as they are pinned.
.venv-textattack/installed: $(SETUP) .venv-textattack/created
	grep -vE '^(datasets|huggingface-hub|tokenizers|transformers)==' constraints.txt > $(@D)/constraints.txt
	$(INSTALL) --constraints $(@D)/constraints.txt --editable '.[textattack,dev]'
	touch $@
