"""Makes each training command of the manual take one small step, without changing the command."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path


def shorten(module):
    load = module.get_config

    def get_config(*arguments):
        config = load(*arguments)
        loader = config.dataloader.train
        config.train.max_iter, loader.total_batch_size = 1, min(3, loader.total_batch_size)
        config.model.input_size = [32, 32] if loader.task == "workflow" else [64, 96]
        if str(config.train.init_checkpoint).startswith(("timm:", "torchvision:", "https:")):
            config.train.init_checkpoint = None  # It would be downloaded.
        return config

    module.get_config = get_config


def ship_elsewhere(module):
    if sys.argv[0].endswith("ship_model.py"):
        module.SHIPPED = Path("shipped.safetensors")


class AfterImport:
    @staticmethod
    def find_spec(name, path, target=None):
        change = {"surgscene.config": shorten, "surgscene.modeling.model_file": ship_elsewhere}.get(
            name
        )
        if not change:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (execute(module), change(module))
        return spec


sys.meta_path.insert(0, AfterImport)
