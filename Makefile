BIN := .venv/bin
READY := .venv/.ready
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
GPU ?= $(shell nvidia-smi -L 2>/dev/null | grep -m1 -o GPU)
PYTHON ?= python3
DETECTRON2 ?= git+https://github.com/facebookresearch/detectron2.git@02b5c4e295e990042a714712c21dc79b731e8833
DEMO := output/demo

.PHONY: env demo test lint bench

env: $(READY)

$(READY): .venv/.detectron2 setup.py
	$(BIN)/python -m pip install --quiet --editable '.[export,test,bench]'
	touch $@

.venv/.detectron2: environment.yml
	rm -rf .venv
ifneq ($(if $(GPU),,$(CONDA)),)
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env create --quiet --prefix "$(CURDIR)/.venv" --file environment.yml
else
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install torch torchvision setuptools wheel ninja
# With the GPU hidden, Detectron2 builds no CUDA operator. We use none, so no toolkit is needed.
	CUDA_VISIBLE_DEVICES= PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m pip install --no-build-isolation '$(DETECTRON2)'
endif
	touch $@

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
