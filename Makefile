# Make owns the stages, and Python owns the grid. `make help` lists the targets.

STUDY ?= paper
STACK ?= paper
OUT ?= out/$(shell basename $(call quote,$(STUDY)) .toml)

quote = '$(subst ','\'',$(1))'
option = $(if $(2),$(1) $(call quote,$(2)))

# AL4NLG_ENV names an environment that is already built, as in the container.
ifdef AL4NLG_ENV
VENV := $(AL4NLG_ENV)
else
VENV := $(if $(filter paper,$(STACK)),.venv,.venv-$(STACK))
INSTALLED := $(VENV)/installed
endif

AL4NLG := $(VENV)/bin/al4nlg
STUDY_OPTIONS = $(call quote,$(STUDY)) --out $(call quote,$(OUT)) $(ARGS)
OPTIONS = $(STUDY_OPTIONS) $(call option,--raw,$(RAW)) $(call option,--device,$(DEVICE))
OUTPUTS := fig1 fig2 fig3 fig4 fig5 fig6 fig7 table1 table2

.PHONY: help setup demo test lint reproduce data figures $(OUTPUTS) verify plan status doctor bench image locks
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.* ## /\1\t/p' Makefile | expand -t 12
	@echo "fig1 ... fig7, table1, table2: draw one of them"
	@echo
	@echo "Variables: STUDY (a preset or a TOML file; paper), OUT (out/STUDY), RAW (corpora that you have),"
	@echo "STACK (paper or current), DEVICE (cpu or cuda), ARGS (further options, such as '--dataset mlqa')"

demo: STUDY = demo
demo: setup ## Run all six strategies on a small model, draw every figure and verify
	@$(AL4NLG) reproduce $(OPTIONS)

test: setup ## Run the tests
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest --numprocesses 2 --dist worksteal $(ARGS)

reproduce: doctor ## Check the machine, then go from data to verified figures
	@$(AL4NLG) reproduce $(OPTIONS)

doctor: setup ## Check the GPU, memory, disk, data and models
	@$(AL4NLG) doctor $(OPTIONS)

plan: setup ## List the jobs, and estimate hours and disk
	@$(AL4NLG) plan $(OPTIONS)

data: setup ## Fetch the models and prepare the datasets
	@$(AL4NLG) data $(OPTIONS)

status: setup ## Show what is done, running and failed
	@$(AL4NLG) status $(STUDY_OPTIONS)

figures: setup ## Draw all figures and tables
	@$(AL4NLG) figures $(call quote,$(OUT))

$(OUTPUTS): setup
	@$(AL4NLG) figures $(call quote,$(OUT)) $@

verify: setup ## Check the outputs against their hashes
	@$(AL4NLG) verify $(call quote,$(OUT))

bench: setup ## Measure the fast engine against plain Transformers
	@$(AL4NLG) bench $(call option,--raw,$(RAW)) $(call option,--device,$(DEVICE)) $(ARGS)

lint: setup ## Check style, types and the import rules
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

image: ## Build the container image
	docker build --build-arg STACK=$(STACK) --tag al4nlg:$(STACK) $(ARGS) .

setup: $(INSTALLED) ## Build the environment from the lock; the other targets do it for you

$(INSTALLED): pyproject.toml $(wildcard requirements/$(STACK).txt)
	@scripts/make_env.sh $(call quote,$(STACK)) $(VENV)
	@touch $@

LOCK := $(VENV)/bin/uv pip compile --quiet --universal --python-version 3.10 --generate-hashes --no-header --no-annotate

locks: setup ## Resolve the locks again after a change to the dependencies
	$(LOCK) requirements/installer.in -o requirements/installer.txt
	$(LOCK) requirements/hadolint.in -o requirements/hadolint.txt
	$(LOCK) pyproject.toml requirements/paper.in --all-extras --group dev -o requirements/paper.txt
	$(LOCK) pyproject.toml requirements/current.in --all-extras --group dev -o requirements/current.txt
