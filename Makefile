PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv

.PHONY: install demo test test-services lint bench fuzz screenshots lock clean

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "uv>=0.9"

# The editable install links each source file, so it runs every time to pick up new ones. It takes a second.
install: $(UV)
	@$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .

demo: install
	$(BIN)/effortgate demo --home .

test: install
	$(BIN)/pytest -n 2 -q

test-services: install
	$(BIN)/pytest -q -m services

lint: install
	$(BIN)/ruff check app tracking experiments gates tests benchmarks docs
	$(BIN)/ruff format --check app tracking experiments gates tests benchmarks docs/*.py
	$(BIN)/mypy -p effortgate
	$(BIN)/lint-imports

BENCH ?= speed calibration bandits lessons guard drift grading
bench: export OMP_NUM_THREADS = 1
bench: install
	@status=0; for name in $(BENCH); do $(BIN)/python benchmarks/bench_$$name.py || status=1; done; exit $$status

fuzz: install
	$(BIN)/python benchmarks/fuzz.py

screenshots: install
	$(BIN)/python docs/screenshots.py

lock: $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--group dev --group bench pyproject.toml -o requirements.lock

clean:
	rm -rf .venv build dist *.egg-info
