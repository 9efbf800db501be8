"""Finding, loading and overriding LazyConfig recipes."""

import logging
import os
import re
import sys
from collections.abc import Sequence
from copy import deepcopy
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import LazyConfig
from detectron2.utils.registry import locate
from omegaconf import DictConfig, ListConfig, OmegaConf, SCMode
from omegaconf.errors import OmegaConfBaseException
from torch.nn.parallel import DistributedDataParallel

from .errors import UserError, suggest
from .io.config_file import as_data, from_data
from .io.files import PathLike
from .structures.arguments import arguments_of

# iopath 0.1.9 prints a traceback from its own telemetry when a file is first opened.
logging.getLogger("iopath.common.file_io").addFilter(
    lambda record: "telemetry" not in str(record.msg)
)


_RECIPES = Path(str(files("surgscene.configs")))
_BACKBONE = "model.network.backbone."  # In an override, this means the backbone wherever it is.
# Beside those in configs/common/train.py: HCT's, that of --data, and PyTorch's own.
_MORE_KEYS = {
    "train": {"proposals", "tasks", "balance_classes", "split"},
    "train.ddp": arguments_of(DistributedDataParallel).keys() - {"module", "device_ids"},
}
_sources: dict[str, DictConfig] = {}  # A config that registers a data set can run only once.


def recipes() -> dict[str, Path]:
    paths = sorted(path for path in _RECIPES.glob("*/*.py") if path.parent.name != "common")
    return {f"{path.parent.name}/{path.stem}": path for path in paths}


def get_config(name: PathLike, overrides: Sequence[str] = ()) -> DictConfig:
    """A new copy of a recipe, by its name, or of a config file. A config file runs."""
    path = Path(name) if Path(name).is_file() else recipes().get(str(name).removesuffix(".py"))
    if path is None or path.suffix not in (".py", ".yaml", ".yml"):
        raise UserError(f"{name} is no config file and no recipe. {suggest(str(name), recipes())}")
    if path.suffix == ".py":
        config = _run_file(path.resolve())
    else:
        config = config_from_data(_containers(LazyConfig.load(str(path))))
    if "train" in config:
        _complete(config.train, _run_file(_RECIPES / "common/train.py").train, "train")
    for override in overrides:
        apply_override(config, override)
    return config


def _run_file(path: Path) -> DictConfig:
    is_recipe = path.is_relative_to(_RECIPES.resolve()) or path.is_relative_to(_RECIPES)
    if not is_recipe:  # It may import the modules beside it.
        sys.path += [folder for folder in (str(path.parent), os.getcwd()) if folder not in sys.path]
    loaded = _containers(LazyConfig.load(str(path)), SCMode.DICT_CONFIG)
    whole = loaded.pop("config", {})  # What `get_config` gave it, if it keeps that in one piece.
    config = DictConfig(whole | loaded, flags={"allow_objects": True})
    if not is_recipe and "train" in config:
        config.train.source = literal(str(path))
        _sources[str(path)] = deepcopy(config)
    return config


def _complete(options: DictConfig, usual: DictConfig, key: str) -> None:
    """Refuses unknown keys and adds missing ones, so that Detectron2's own `train` works too."""
    known = {*map(str, usual), *_MORE_KEYS.get(key, ())}
    if unknown := [str(name) for name in options if name not in known]:
        hint = suggest(unknown[0], known)
        raise UserError(f"The config has {key}.{unknown[0]}, which surgscene does not read. {hint}")
    for name, value in usual.items():
        if options.get(name) is not None and isinstance(value, DictConfig):
            _complete(options[name], value, f"{key}.{name!s}")
        elif name not in options:
            options[name] = 0.0 if name == "clip_norm" else value  # The usual one is Mask2Former's.


def _containers(config: Any, dataclasses: SCMode = SCMode.INSTANTIATE) -> Any:
    return OmegaConf.to_container(config, structured_config_mode=dataclasses)


def config_as_data(config: DictConfig) -> dict[str, Any]:
    return as_data(_containers(config))


def config_from_data(data: dict[str, Any]) -> DictConfig:
    """Runs the file in `train.source`, for the data sets that it registers and for its objects."""
    path = OmegaConf.create({"path": data.get("train", {}).get("source")}).path
    if path and path not in _sources and Path(path).is_file():
        _run_file(Path(path))

    def source_value(key: str) -> Any:
        value = OmegaConf.select(_sources[path], key) if path in _sources else None
        if value is None:
            raise UserError(f"{key} is a Python object, which only train.source ({path}) can give.")
        return value

    return DictConfig(from_data(data, source_value), flags={"allow_objects": True})


def apply_override(config: DictConfig, override: str) -> None:
    """Sets `key=value`, where the key exists or is an argument of the call that holds it."""
    key, equals, text = override.partition("=")
    if not equals:
        raise UserError(f"{override!r} is not an override; write key=value, after all options.")
    if key.startswith(_BACKBONE):
        places = ("model.network.trunk.backbone", "model.backbone")
        place = next((f"{p}." for p in places if OmegaConf.select(config, p)), _BACKBONE)
        key = place + key.removeprefix(_BACKBONE)
    node: Any = config
    for name in key.split("."):
        known = _keys(node)
        if name not in known:
            hint = suggest(name, known) if known else "What holds it is a plain value."
            raise UserError(f"Cannot override {key}: the config has no {name!r} there. {hint}")
        node = node[int(name)] if isinstance(node, ListConfig) else node.get(name)
    try:
        OmegaConf.update(config, key, _parse(key, text, node), merge=False)
    except (yaml.YAMLError, OmegaConfBaseException) as error:
        raise UserError(f"Cannot read the value of {override!r}: {error}") from error


def _keys(node: Any) -> set[str]:
    if isinstance(node, ListConfig):
        return {str(index) for index in range(len(node))}
    if not isinstance(node, DictConfig):
        return set()
    arguments = arguments_of(resolve_target(node._target_)) if "_target_" in node else {}
    return {*map(str, node), *arguments}


def _parse(key: str, text: str, old: Any) -> Any:
    if text in ("None", "null"):
        return None
    if isinstance(old, str) and not text.startswith(("[", "'", '"')):
        return text  # A folder may be called 2024 or "no".
    value = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"]))["value"]  # type: ignore[index,call-overload]
    for kind, fits, word in (
        (bool, bool, "true or false"),
        (int | float, int | float, "a number"),
        (ListConfig, list, "a list, such as [1,2]"),
    ):
        if isinstance(old, kind) and not isinstance(value, fits) and not text.startswith("${"):
            raise UserError(f"{key} must be {word}, not {text!r}.")
    whole = isinstance(old, int) and isinstance(value, float) and value.is_integer()
    return int(value) if whole else value


def literal(value: Any) -> Any:
    """Users' names, escaped so that a config takes "${" in them for text."""
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list):
        return [literal(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value)


def resolve_target(target: Any) -> Any:
    return locate(target) if isinstance(target, str) else target


def plain(node: Any) -> Any:
    """A config node as builtins, with interpolations resolved and `_target_` as a callable."""
    if isinstance(node, DictConfig) and OmegaConf.get_type(node) is not dict:
        return OmegaConf.to_object(node)  # A dataclass.
    if isinstance(node, DictConfig):
        return {k: resolve_target(v) if k == "_target_" else plain(v) for k, v in node.items()}
    return [plain(item) for item in node] if isinstance(node, ListConfig) else node
