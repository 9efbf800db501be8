ENV := .venv
BIN := $(ENV)/bin
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
GPU ?= $(shell nvidia-smi -L 2>/dev/null | grep -m1 -o GPU)
PYTHON ?= python3
# What pip is given to install PyTorch, if not PyPI's newest.
TORCH :=
DETECTRON2 ?= git+https://github.com/facebookresearch/detectron2.git@02b5c4e295e990042a714712c21dc79b731e8833
EXTRAS := export,test,bench
DEMO := output/demo

.PHONY: env demo test lint bench

env: $(ENV)/.ready $(BIN)/activate

$(ENV)/.ready: $(ENV)/.detectron2 setup.py
	$(BIN)/python -m pip install --quiet --editable '.[$(EXTRAS)]'
	touch $@

# Detectron2 is compiled against one PyTorch, so another one means a new environment.
ifneq ($(TORCH),$(and $(TORCH),$(shell cat $(ENV)/.detectron2 2>/dev/null)))
.PHONY: $(ENV)/.detectron2
endif

$(ENV)/.detectron2: environment.yml
	rm -rf $(ENV)
ifneq ($(if $(GPU)$(TORCH),,$(CONDA)),)
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env create --quiet --prefix "$(CURDIR)/$(ENV)" --file environment.yml
else
	$(PYTHON) -m venv $(ENV)
	$(BIN)/python -m pip install --quiet $(or $(TORCH),torch torchvision)
	$(BIN)/python -m pip install --quiet setuptools wheel ninja
# With the GPU hidden, Detectron2 builds no CUDA operator. We use none, so no toolkit is needed.
	CUDA_VISIBLE_DEVICES= PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pip install --quiet --no-build-isolation '$(DETECTRON2)'
endif
	echo '$(TORCH)' > $@

# conda writes no such script, so its environment gets those of a venv.
$(BIN)/activate: | $(ENV)/.detectron2
	$(BIN)/python -c "import os, venv; b = venv.EnvBuilder(); b.setup_scripts(b.ensure_directories(os.path.abspath('$(ENV)')))"

demo: env
	rm -rf $(DEMO)
	SURGSCENE_CACHE=$(DEMO)/data $(BIN)/surgscene train --config generated/tafe_tiny -o $(DEMO)/run
	SURGSCENE_CACHE=$(DEMO)/data $(BIN)/surgscene evaluate --model $(DEMO)/run --dataset generated_scenes_val -o $(DEMO)/evaluation
	$(BIN)/surgscene predict $(DEMO)/data/generated_scenes_val_*/frames --model $(DEMO)/run -o $(DEMO)/predictions

test: env
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: env
	$(BIN)/python tools/benchmarks/run.py
