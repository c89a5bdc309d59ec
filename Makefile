# Make owns the stages, and Python owns the grid. `make help` lists the targets.

STUDY ?= paper
OUT ?= out/$(shell basename $(call quote,$(STUDY)) .toml)
RECORDS := $(sort $(patsubst results/%/checksums.txt,%,$(wildcard results/*/checksums.txt)))
REDRAWN := out/recorded

quote = '$(subst ','\'',$(1))'
option = $(if $(2),$(1) $(call quote,$(2)))

# The image brings its own Python, so its stack does not depend on this machine's.
IMAGE_STACK := $(or $(STACK),paper)

# AL4NLG_ENV names an environment that is already built, as in the container.
ifdef AL4NLG_ENV
VENV := $(AL4NLG_ENV)
else
ifndef STACK
has_python = $(shell PYTHON=$(call quote,$(PYTHON)) scripts/find_python.sh $(1) 2>/dev/null)
STACK := $(if $(or $(wildcard .venv/can-draw),$(call has_python,paper)),paper,current)
ifeq ($(STACK) $(if $(filter-out help image,$(MAKECMDGOALS)),used),current used)
$(info The paper's library versions need Python 3.10 or 3.11, which is not here. Using today's: STACK=current.)
endif
endif
VENV := $(if $(filter paper,$(STACK)),.venv,.venv-$(STACK))
INSTALLED := $(VENV)/installed
CAN_DRAW := $(VENV)/can-draw
endif

AL4NLG := $(VENV)/bin/al4nlg
STUDY_OPTIONS = $(call quote,$(STUDY)) --out $(call quote,$(OUT)) $(ARGS)
MACHINE_OPTIONS = $(call option,--raw,$(RAW)) $(call option,--device,$(DEVICE))
OPTIONS = $(STUDY_OPTIONS) $(MACHINE_OPTIONS)
OUTPUTS := verdicts overall fig1 fig2 fig3 fig4 fig5 fig6 fig7 words table1 table2 claims baselines costs chance report

# A preset's record stands in while the user has no score of their own. The pilot stands in for the paper's grid.
OWN_SCORE = $(shell sed -n '2{s/.*/yes/p;q;}' $(call quote,$(OUT)/results/scores.csv) 2>/dev/null)
RECORD = $(if $(filter 1,$(words $(STUDY))),$(filter $(RECORDS),$(patsubst paper,pilot,$(STUDY))))
RECORDED = $(and $(filter file,$(origin OUT)),$(if $(OWN_SCORE)$(AGAINST),,$(RECORD)))
SAY_RECORDED = $(if $(RECORDED),@echo "$(OUT) holds no finished job of yours. \
	This is the recorded $(RECORDED) study: not the paper's grid.")
redrawn = $(REDRAWN)$(addprefix /,$(filter-out pilot,$(1)))
FOLDERS = $(if $(RECORDED),$(call redrawn,$(RECORDED)) --from results/$(RECORDED),$(call quote,$(OUT)))

.PHONY: help setup demo test lint rehearse reproduce data figures $(OUTPUTS) verify spot-check plan status doctor bench
.PHONY: image locks pin
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z]*\):.* ## /\1\t/p' Makefile | expand -t 12
	@echo "verdicts, overall, fig1 ... fig7, words, table1, table2, claims, baselines, costs, chance, report: draw one of them"
	@echo
	@echo "Variables: STUDY (a preset or a TOML file; paper), OUT (out/STUDY), RAW (corpora that you have),"
	@echo "STACK (paper or current), DEVICE (cpu or cuda), AGAINST (a recorded run),"
	@echo "ARGS (further options, such as '--dataset mlqa')"

demo: STUDY = demo
demo: setup ## Run all six strategies on a small model, draw every figure and verify
	@$(AL4NLG) reproduce $(OPTIONS)

test: setup ## Run the quick tests; ARGS='-m slow' runs the others
	OMP_NUM_THREADS=1 $(VENV)/bin/pytest --numprocesses 2 --dist worksteal -m 'not slow' $(ARGS)

rehearse: doctor ## Take the study from data to figures at toy size, and project its memory and hours
	@$(AL4NLG) rehearse $(OPTIONS)

reproduce: doctor ## Check the machine, then go from data to verified figures
	@$(AL4NLG) reproduce $(OPTIONS)

doctor: setup ## Check the GPU, memory, disk, data and models, and briefly try all that the jobs will run
	@$(AL4NLG) doctor $(OPTIONS)

plan: setup ## List the jobs, and estimate hours and disk
	@$(AL4NLG) plan $(OPTIONS)

data: setup ## Fetch the models and prepare the datasets
	@$(AL4NLG) data $(OPTIONS)

status: setup ## Show what is done, running and failed
	@$(AL4NLG) status $(STUDY_OPTIONS)

figures: $(CAN_DRAW) ## Draw all figures and tables and the report, from your run or else the recorded one
	$(SAY_RECORDED)
	@$(AL4NLG) figures $(FOLDERS)

$(OUTPUTS): $(CAN_DRAW)
	$(SAY_RECORDED)
	@$(AL4NLG) figures $(FOLDERS) $@

verify: $(CAN_DRAW) ## Check the outputs against their hashes, and a rerun's scores against AGAINST
	$(SAY_RECORDED)
	@$(AL4NLG) verify $(if $(RECORDED),. --optional raw --optional $(REDRAWN),$(call quote,$(OUT))) \
		$(call option,--against,$(AGAINST))

spot-check: setup ## Fine-tune one recorded round again and compare its score
	$(SAY_RECORDED)
	@$(AL4NLG) spot-check $(if $(RECORDED),$(RECORDED) --against results/$(RECORDED) $(ARGS),$(STUDY_OPTIONS)) \
		$(call option,--against,$(AGAINST)) $(MACHINE_OPTIONS)

bench: setup ## Measure the fast engine against plain Transformers
	@$(AL4NLG) bench $(MACHINE_OPTIONS) $(ARGS)

lint: setup ## Check style, types and the import rules
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

image: ## Build the container image
	scripts/build_image.sh $(call quote,$(IMAGE_STACK)) $(ARGS)

setup: $(INSTALLED) ## Build the environment from the lock; the other targets do it for you

$(INSTALLED): pyproject.toml $(wildcard requirements/$(STACK).txt)
	@scripts/make_env.sh $(call quote,$(STACK)) $(VENV)
	@touch $@ $(CAN_DRAW)

$(CAN_DRAW): pyproject.toml requirements/drawing.in $(wildcard requirements/$(STACK).txt)
	@scripts/make_env.sh $(call quote,$(STACK)) $(VENV) --drawing-only
	@touch $@

define pin_record
	$(AL4NLG) figures $(2) --from results/$(1)
	cp $(2)/figures/verdicts.png docs/$(1).png
	{ sed 's|  |  results/$(1)/|' results/$(1)/checksums.txt; sed 's|  |  $(2)/|' $(2)/checksums.txt; \
		sha256sum docs/$(1).png; } >>$(REDRAWN)/pinned

endef

pin: $(CAN_DRAW) ## Pin the recorded studies and their figures in checksums.txt, after a change to either
	rm -rf $(REDRAWN) && mkdir -p $(REDRAWN)
	grep '  raw/' checksums.txt >$(REDRAWN)/pinned
	$(foreach record,$(RECORDS),$(call pin_record,$(record),$(call redrawn,$(record))))
	mv $(REDRAWN)/pinned checksums.txt

LOCK := $(VENV)/bin/uv pip compile --quiet --universal --python-version 3.10 --generate-hashes --no-header --no-annotate

locks: setup ## Resolve the locks again after a change to the dependencies
	$(LOCK) requirements/installer.in -o requirements/installer.txt
	$(LOCK) requirements/hadolint.in -o requirements/hadolint.txt
	$(LOCK) pyproject.toml requirements/paper.in --all-extras --group dev -o requirements/paper.txt
	$(LOCK) pyproject.toml requirements/current.in --all-extras --group dev -o requirements/current.txt
