PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
RECIPES := itep4sdc kseresnet roadfury rte4sdc eaglesemble

.PHONY: run test lint install lock recipes test-windows

run: $(INSTALLED)  ## The whole loop, on simulated results or on DATA=...
	@$(BIN)/roadrank run $(DATA)
	@echo "(after: source $(BIN)/activate)"

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal

test-windows: $(INSTALLED)  ## The base install's tests with Windows' Python, under Wine
	.ci/windows tests/roads tests/features tests/ranking tests/cli tests/server/test_service.py \
		tests/execution --ignore tests/execution/test_monitor.py -k "not bad_requests and not same_port and not outside_probe"

lint: $(INSTALLED)
	$(BIN)/ruff check src tests benchmarks examples models
	$(BIN)/ruff format --check src tests benchmarks examples models
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(INSTALLED)

$(INSTALLED): requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	touch $@

lock:  ## Resolves pyproject.toml again, holding the versions in .venv where it can
	$(BIN)/python .ci/lock.py

recipes: $(INSTALLED)  ## Compares our recipe, the published ones and the baselines on the test split of DATA
	$(BIN)/roadrank compare $(DATA) --design test-split --seeds 3 --objective apfd --out outputs/recipes \
		--recipe 'ours:' $(foreach name,$(RECIPES),--recipe '$(name): experiment=$(name) $(TUNED_$(name))') \
		$(foreach name,boosting curvature turning length shortest random,--baseline $(name))
