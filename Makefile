PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
COMPILED := .venv/.compiled
BENCHMARKS := speed.worker speed.operation speed.formats speed.files speed.scoring speed.console speed.hosts speed.site_cost \
	detection.incidents detection.site detection.site_stability detection.sites detection.captures detection.rita
# Without OPTIONS, each benchmark gives the figures that the docs publish.
OPTIONS.detection.sites := --held-out --seeds 1002
OPTIONS.detection.rita := --held-out --shape office hospital shop

.PHONY: packages install demo test check bench faults fuzz docs lock clean

install: $(COMPILED)

packages: $(INSTALLED)

# The CPU build of torch is 200 MB where the default one, with CUDA, is 3 GB. TORCH=auto matches the machine's GPU.
TORCH ?= cpu
PINNED := $(BIN)/uv pip install --quiet --compile-bytecode --python .venv --constraint requirements.lock --editable '.[dev]'

$(INSTALLED): pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint requirements.lock uv
	@echo "Installing the pinned dependencies"
	@$(PINNED) --torch-backend $(TORCH) 2>/dev/null || { echo "No $(TORCH) build of torch within reach; taking the default one"; $(PINNED); }
	$(BIN)/python -m compileall -q streams model
	touch $@

$(COMPILED): $(INSTALLED)
	$(BIN)/flowwarden compile
	touch $@

demo: install
	@$(BIN)/flowwarden demo --text

# Many tests wait for a broker, so three processes suit even two cores.
test: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile

check: packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	set -e; $(foreach name,$(BENCHMARKS),$(BIN)/python -m benchmarks.$(name) $(or $(OPTIONS),$(OPTIONS.$(name)));)

faults: install
	$(BIN)/python -m benchmarks.faults $(OPTIONS)

# Ten minutes for each parser. Atheris is not installed with the rest, since it has wheels for few platforms.
fuzz: install
	$(BIN)/uv pip install --quiet --python .venv 'atheris>=3,<4'
	$(BIN)/python -m testkit.fuzzing $(OPTIONS)

docs: install
	$(BIN)/python -m docs.reference

lock: install
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate --no-header \
		--output-file requirements.lock pyproject.toml

clean:
	rm -rf .venv results dist .mypy_cache .ruff_cache .pytest_cache
