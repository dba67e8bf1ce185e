PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint accuracy bench inference latent panels forecast desk reproduce

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/ipod-cli ipod sample_data/returns.csv -o out/demo --report

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 4

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Each takes section names, as in: make bench SECTIONS="columns small"
accuracy: install
	$(BIN)/python -m benchmarks.accuracy $(SECTIONS)

bench: install
	$(BIN)/python -m benchmarks.speed $(SECTIONS)

inference: install
	$(BIN)/python -m benchmarks.inference $(SECTIONS)

latent: install
	$(BIN)/python -m benchmarks.latent $(SECTIONS)

panels: install
	$(BIN)/python -m benchmarks.panels $(SECTIONS)

forecast: install
	$(BIN)/python -m benchmarks.forecast $(SECTIONS)

desk: install
	$(BIN)/python -m benchmarks.desk $(SECTIONS)

reproduce: install
	$(BIN)/python -m benchmarks.reproduce $(SECTIONS)
