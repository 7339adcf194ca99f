PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv

.PHONY: install demo test test-slow test-services test-clients lint bench fuzz screenshots lock clean

$(UV):
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet "uv>=0.9"

# The editable install links each source file, so it runs every time to pick up new ones. It takes a second.
install: $(UV)
	@$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode -r requirements.lock -e .

demo: install
	$(BIN)/effortgate demo --home .

test: install
	$(BIN)/pytest -n 2 -q --ignore tests/clients

test-slow: install
	$(BIN)/pytest -n 2 -q --ignore tests/clients -m slow

# The real clients, against a mock API. docs/running.md names these versions.
CLAUDE_CODE := 2.1.358
CODEX := 0.177.3
GPTME := 0.35.1
PI := 1.11.0
OPENCODE := 1.19.5
COPILOT := 1.0.102
export CLIENTS_DIR ?= .clients
CLIENTS_INSTALLED := $(CLIENTS_DIR)/installed-$(CLAUDE_CODE)-$(CODEX)-$(GPTME)-$(PI)-$(OPENCODE)-$(COPILOT)
NPM_INSTALL := npm install --save-exact --no-package-lock --no-audit --no-fund --loglevel error
NODE22 := $(abspath $(CLIENTS_DIR))/node22

# Pi needs Node 22.19, which is newer than Debian's. Where the machine's is too old, it comes from conda-forge.
$(NODE22)/bin/node:
	if node -e 'const [a, b] = process.versions.node.split("."); process.exit(+(a * 1000 + +b < 22019))'; \
	then mkdir -p $(@D) && ln -s "$$(command -v node)" $@; \
	else micromamba create --yes --quiet --prefix $(NODE22) --channel conda-forge --override-channels nodejs=22; fi

$(CLIENTS_INSTALLED): | $(UV) $(NODE22)/bin/node
	rm -f $(CLIENTS_DIR)/installed-*
	$(NPM_INSTALL) --prefix $(CLIENTS_DIR)/node @anthropic-ai/claude-code@$(CLAUDE_CODE) @openai/codex@$(CODEX)
	PATH="$(NODE22)/bin:$$PATH" $(NPM_INSTALL) --prefix $(CLIENTS_DIR)/node22-clients \
		@earendil-works/pi-coding-agent@$(PI) opencode-ai@$(OPENCODE) @github/copilot@$(COPILOT)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python $(CLIENTS_DIR)/gptme
	$(UV) pip install --quiet --python $(CLIENTS_DIR)/gptme/bin/python --compile-bytecode gptme==$(GPTME)
	touch $@

# The JavaScript test runners whose results a replay reads.
$(CLIENTS_DIR)/runners/node_modules:
	npm install --prefix $(@D) --save-exact --no-package-lock --no-audit --no-fund --loglevel error \
		jest@30.5.2 vitest@4.1.12

test-services: install $(CLIENTS_DIR)/runners/node_modules
	$(BIN)/pytest -q --ignore tests/clients -m services

test-clients: install $(CLIENTS_INSTALLED)
	tests/clients/offline $(BIN)/pytest -n 2 -q tests/clients $(ARGS)

lint: install
	$(BIN)/ruff check app tracking experiments gates tests benchmarks docs
	$(BIN)/ruff format --check app tracking experiments gates tests benchmarks docs/*.py
	$(BIN)/mypy -p effortgate
	$(BIN)/lint-imports

BENCH ?= speed reading calibration bandits lessons guard drift stale grading compare mlflow attempt mining overview replay search cluster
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
	rm -rf .venv .clients build dist *.egg-info
