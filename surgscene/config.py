"""Finding, loading and overriding LazyConfig recipes."""

import inspect
import logging
import re
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import LazyConfig
from detectron2.utils.registry import locate
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from .errors import UserError, suggest
from .files import PathLike

# iopath 0.1.9 prints a traceback from its own telemetry when a file is first opened.
logging.getLogger("iopath.common.file_io").addFilter(
    lambda record: "telemetry" not in str(record.msg)
)


def recipes() -> dict[str, Path]:
    root = Path(str(files("surgscene.configs")))
    paths = sorted(path for path in root.glob("*/*.py") if path.parent.name != "common")
    return {f"{path.parent.name}/{path.stem}": path for path in paths}


def load_config(name: PathLike, overrides: Sequence[str] = ()) -> DictConfig:
    """Loads a recipe by name, or a config file. A config file is a program: it runs."""
    path = Path(name) if Path(name).is_file() else recipes().get(str(name))
    if path is None or path.suffix not in (".py", ".yaml", ".yml"):
        raise UserError(f"{name} is no config file and no recipe. {suggest(str(name), recipes())}")
    config = LazyConfig.load(str(path.resolve()))
    for override in overrides:
        apply_override(config, override)
    return config


def apply_override(config: DictConfig, override: str) -> None:
    """Sets `key=value`, where the key exists or is an argument of the call that holds it."""
    key, equals, text = override.partition("=")
    if not equals:
        raise UserError(f"{override!r} is not an override; write key=value, after all options.")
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
    keys = {str(key) for key in node}
    if "_target_" in node:
        target = resolve_target(node._target_)
        # A subclass that takes **kwargs hands them to its parent.
        for owner in getattr(target, "__mro__", [target]):
            parameters = inspect.signature(owner).parameters.values()
            keys |= {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
            if not any(p.kind is p.VAR_KEYWORD for p in parameters):
                break
    return keys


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
    if isinstance(node, DictConfig):
        return {k: resolve_target(v) if k == "_target_" else plain(v) for k, v in node.items()}
    return [plain(item) for item in node] if isinstance(node, ListConfig) else node
