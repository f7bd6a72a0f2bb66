PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
RECIPES := itep4sdc kseresnet roadfury rte4sdc eaglesemble
# What the sweeps in docs/benchmarks.md chose on SensoDat. The last two recipes also train for half their usual epochs.
TUNED_kseresnet := model.blocks=4 model.dropout=0.26444745987645224 model.kernel=5 model.width=64 \
	trainer.learning_rate=0.002099253947579213 trainer.weight_decay=0.10595897111084039
TUNED_itep4sdc := model.bidirectional=false model.cells=250 \
	trainer.learning_rate=0.00034890750812999275 trainer.weight_decay=0.016480048023605507
TUNED_rte4sdc := model.dropout=0.2675319002346239 model.layers=4 model.width=64 \
	trainer.learning_rate=0.0006903521707993515 trainer.weight_decay=0.16535287267210003
TUNED_eaglesemble := trainer.batch_size=32 trainer.learning_rate=0.0008428303845098716 \
	trainer.weight_decay=0.0029723442531939316 trainer.max_epochs=30
TUNED_roadfury := model.dropout=0.16464405117819741 model.layers=3 model.width=32 \
	trainer.learning_rate=0.0008996299860535253 trainer.weight_decay=0.0033231029278824576 \
	trainer.max_epochs=36 trainer.average_from_epoch=24

.PHONY: run test test-quick lint install lock recipes test-windows test-image

run: $(INSTALLED)  ## The whole loop, on simulated results or on DATA=...
	@$(BIN)/roadrank run $(DATA)
	@echo "(after: source $(BIN)/activate)"

test: $(INSTALLED)
	$(BIN)/pytest -n 2 --dist worksteal

test-quick: $(INSTALLED)  ## All but the tests that are marked as slow
	$(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-windows: $(INSTALLED)  ## The base install's tests with Windows' Python, under Wine
	.ci/windows tests/roads tests/results tests/features tests/ranking tests/cli tests/server/test_service.py \
		tests/execution -k "not bad_requests and not same_port and not outside_probe"

test-image: $(INSTALLED)  ## Builds and runs the checkout's image and an exported one, with buildah
	.ci/image $(or $(PROBE),../shared/check/probe.py) $(or $(DATA),../shared/data/sensodat-*.json)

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

recipes: $(INSTALLED)  ## Cross-validates our recipe, the published ones and the baselines on DATA
	$(BIN)/roadrank compare $(DATA) --folds 3 --seeds 1 --objective apfd --focus ours --out outputs/recipes \
		$(foreach name,$(RECIPES),--recipe '$(name): experiment=$(name)') \
		$(foreach name,$(RECIPES),--recipe '$(name) tuned: experiment=$(name) $(TUNED_$(name))') \
		--recipe 'ours:' --recipe 'scratch: experiment=scratch' \
		$(foreach name,boosting curvature turning length shortest random,--baseline $(name))
