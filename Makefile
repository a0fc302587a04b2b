PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint vendor

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/skyloupe demo

test: install
	$(BIN)/python -m pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rebuilds the bundle of OpenLayers that is committed with the viewer. Only this needs Node.
VENDOR := skyloupe/interfaces/viewer/vendor
vendor:
	npm install --silent --no-save --prefix build/vendor ol@10.11.0 esbuild
	NODE_PATH=build/vendor/node_modules build/vendor/node_modules/.bin/esbuild $(VENDOR)/parts.js \
		--bundle --minify --format=esm --outfile=$(VENDOR)/ol.js
	cd build/vendor/node_modules && tail -n +1 ol/LICENSE.md rbush/LICENSE quickselect/LICENSE \
		> $(CURDIR)/$(VENDOR)/LICENSES.txt
